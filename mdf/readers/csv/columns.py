"""Finding the wanted columns in a file's header."""

import re
from collections.abc import Collection, Mapping, Sequence

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError, unknown
from mdf.readers.csv.cells import Cells, spelling
from mdf.schema import Column


def match_columns(
    cells: Cells,
    columns: Sequence[Column],
    mapping: Mapping[str, str],
    synonyms: Mapping[str, Sequence[str]],
    ignore: Collection[str],
    can_map: bool,
) -> dict[str, list[int]]:
    """The indices in the header of each of our columns. A time that is mapped to `date+clock` has two.

    The user's `mapping` comes first, then our own names, and then `synonyms`. `can_map` says whether a
    message may suggest a mapping.
    """
    ours = {spelling(column.name): column for column in columns}
    taken = {index for name in ignore for index in _named(cells, name) or _refuse_missing(cells, name)}
    found: dict[str, list[int]] = {}
    for name, theirs in mapping.items():
        if not (column := ours.get(spelling(name))):
            hint = unknown("column", name, (column.name for column in columns))
            raise MdfError(f"{hint} In {column_option()}, mdf's name comes first.")
        parts = theirs.split("+") if column.kind == "time" and theirs not in cells.header else [theirs]
        found[column.name] = [
            _only_one(cells, _named(cells, part) or _refuse_missing(cells, part), column) for part in parts
        ]
        taken.update(found[column.name])
    for exact in (True, False):
        for column in (column for column in columns if column.name not in found):
            names = [column.name] if exact else synonyms.get(column.name, ())
            if indices := [index for name in names for index in _named(cells, name) if index not in taken]:
                found[column.name] = [_only_one(cells, indices, column)]
                taken.update(indices)
    needs_time = "time" in ours and ours["time"].required and "time" not in found
    if needs_time and cells.time_index is not None and cells.time_index not in taken:
        found["time"] = [cells.time_index]
    if missing := [column.name for column in columns if column.required and column.name not in found]:
        other_way = f", or give {column_option(missing[0])}" if can_map else ""
        raise MdfError(
            f"{cells.name} has no column for {', '.join(missing)}. {describe_header(cells)} "
            f"Name it so in the header{other_way}."
        )
    return found


def column_option(ours: str = "OURS", theirs: str = "THEIRS") -> str:
    """What the user types to read one of our columns from a column of another name."""
    return spelt(f"--column {ours}={theirs}", f'columns={{"{ours}": "{theirs}"}}')


def describe_header(cells: Cells) -> str:
    """The file's column names, unless they may be a line of data."""
    if cells.separator and any(re.search(r"\d{3}|\d[-/:.]\d|@|^[\d\W]+$", name) for name in cells.header):
        return "Its first lines may lack a header."
    return f"Its columns are: {listed(cells.header)}."


def listed(names: Sequence[str], most: int = 30) -> str:
    """The first few names in quotes, for a message."""
    return ", ".join(repr(name[:60]) for name in names[:most] if name) + ", ..." * (len(names) > most)


def _named(cells: Cells, name: str) -> list[int]:
    """The indices of the columns with exactly this name or, if there are none, with the same `spelling`."""
    exact = [index for index, theirs in enumerate(cells.header) if theirs == name]
    return exact or [index for index, theirs in enumerate(cells.spellings) if theirs == spelling(name) != ""]


def _refuse_missing(cells: Cells, name: str) -> list[int]:
    raise MdfError(f"{cells.name} has no column {name!r}. {describe_header(cells)}")


def _only_one(cells: Cells, indices: list[int], column: Column) -> int:
    if len(set(indices)) > 1:
        names = listed([cells.header[index] for index in indices])
        raise MdfError(
            f"{cells.name} has several columns that could be {column.name}: {names}. Rename all but one."
        )
    return indices[0]
