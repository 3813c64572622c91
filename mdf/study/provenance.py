"""Where each stored row came from.

Beside its values, a row holds the number of its source and its line there. A row that several sources gave
is stored once, under a number that stands for all of them, so it stays until the last of them is removed.
"""

import hashlib
from collections.abc import Callable, Iterable

import polars as pl

SOURCE, LINE = "_source", "_line"
PROVENANCE: dict[str, pl.DataType] = {SOURCE: pl.Int64(), LINE: pl.Int32()}
UNKNOWN = 0  # the source of the rows that format 1 stored
ID_DIGITS = 15  # hexadecimal, so that an id fits a 64-bit integer


def new_id(*facts: object) -> str:
    """An id that follows from `facts` alone, so that every thread and worker arrives at the same one."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:ID_DIGITS]


def number_of(source_id: str) -> int:
    """A source's id as the integer that rows carry."""
    return int(source_id, 16)


def id_of(number: int) -> str:
    """The reverse of `number_of`."""
    return f"{number:0{ID_DIGITS}x}"


def provenance_of(rows: pl.DataFrame) -> list[pl.Series]:
    """The two provenance columns of `rows`. Rows that lack them have an unknown source."""
    if SOURCE not in rows.columns:
        rows = rows.with_columns(pl.lit(UNKNOWN).alias(SOURCE), pl.lit(None).alias(LINE))
    return [rows[name].cast(dtype) for name, dtype in PROVENANCE.items()]


class SourceSets:
    """The numbers that stand for several sources. A row's line is the one in the first of them."""

    def __init__(self, shared: dict[str, list[str]]) -> None:
        self._shared = shared

    def members(self, number: int) -> list[int]:
        """The sources that a number stands for, which may be one alone."""
        listed = self._shared.get(id_of(number))
        return [number_of(member) for member in listed] if listed else [number]

    def number(self, members: list[int]) -> int:
        """The number that stands for exactly these sources."""
        if len(members) == 1:
            return members[0]
        ids = [id_of(member) for member in members]
        self._shared[set_id := new_id(*ids)] = ids
        return number_of(set_id)

    def union(self, first: int, second: int) -> int:
        """The number that stands for the sources of both."""
        return self.number(list(dict.fromkeys([*self.members(first), *self.members(second)])))

    def all_in(self, numbers: Iterable[int]) -> set[int]:
        """All the sources that any of these numbers stands for."""
        return {member for number in set(numbers) for member in self.members(number)}

    def any_of(self, rows: pl.DataFrame, is_chosen: Callable[[int], bool]) -> pl.Series:
        """Whether a chosen source gave each row."""
        numbers = [number for number in rows[SOURCE].unique() if any(map(is_chosen, self.members(number)))]
        return rows[SOURCE].is_in(numbers)

    def first_of(self, rows: pl.DataFrame) -> pl.Series:
        """The id of the source to which each row's line refers."""
        firsts = {number: id_of(self.members(number)[0]) for number in rows[SOURCE].unique()}
        return rows[SOURCE].replace_strict(firsts, return_dtype=pl.String).cast(pl.String)

    def given_by(self, rows: pl.DataFrame, is_chosen: Callable[[int], bool]) -> pl.DataFrame:
        """The rows that the chosen sources gave, as if no other source had."""
        narrowed, with_line = {}, []
        for number in rows[SOURCE].unique():
            members = self.members(number)
            if chosen := [member for member in members if is_chosen(member)]:
                narrowed[number] = self.number(chosen)
                if chosen[0] == members[0]:
                    with_line.append(number)
        source = pl.col(SOURCE)
        return rows.filter(source.is_in(list(narrowed))).with_columns(
            source.replace(narrowed), pl.when(source.is_in(with_line)).then(LINE).alias(LINE)
        )
