"""Deciding which of a file's columns is which, and whether it holds what its name says."""

import re
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.readers.cells import Cells, spelling
from mdf.readers.tally import ColumnError, Tally
from mdf.schema import Column, Privacy

_UNKNOWN = [-1.0, -99.0, -999.0, -9999.0]  # iOS writes a speed of -1 in most fixes
_EXPECTED = {
    "time": "epoch times or the likes of 2024-01-31 14:05:00, with or without an offset like +01:00",
    "bool": "true or false, yes or no, or 1 or 0",
    "int": "whole numbers",
    "float": "plain numbers",
    "float32": "plain numbers",
    "string": "UTF-8 text. Save the file as CSV (UTF-8)",
}


def match_columns(
    cells: Cells,
    columns: Sequence[Column],
    mapping: Mapping[str, str],
    synonyms: Mapping[str, Sequence[str]],
    ignore: Collection[str],
    can_map: bool,
) -> dict[str, list[int]]:
    """Where in the header each of our columns is. A time mapped to `date+clock` is in two places."""
    ours = {spelling(column.name): column for column in columns}
    taken = {index for name in ignore for index in _named(cells, name) or _absent(cells, name)}
    found: dict[str, list[int]] = {}
    for name, theirs in mapping.items():
        if not (column := ours.get(spelling(name))):
            hint = unknown("column", name, (column.name for column in columns))
            raise MdfError(f"{hint} In --column OURS=THEIRS, mdf's name comes first.")
        parts = theirs.split("+") if column.kind == "time" and theirs not in cells.header else [theirs]
        found[column.name] = [_only(cells, _named(cells, p) or _absent(cells, p), column) for p in parts]
        taken.update(found[column.name])
    for exact in (True, False):
        for column in (column for column in columns if column.name not in found):
            names = [column.name] if exact else synonyms.get(column.name, ())
            if indices := [index for name in names for index in _named(cells, name) if index not in taken]:
                found[column.name] = [_only(cells, indices, column)]
                taken.update(indices)
    if missing := [column.name for column in columns if column.required and column.name not in found]:
        raise MdfError(
            f"{cells.name} has no column for {', '.join(missing)}. {describe_header(cells)} "
            f"Name it so in the header{f', or give --column {missing[0]}=THEIRS' * can_map}."
        )
    return found


def describe_header(cells: Cells) -> str:
    """The file's column names, unless they may be a line of data."""
    if cells.separator and any(re.search(r"\d{3}|\d[-/:.]\d|@|^[\d\W]+$", name) for name in cells.header):
        return "Its first lines may lack a header."
    return f"Its columns are: {listed(cells.header)}."


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(repr(name[:60]) for name in names[:most] if name) + ", ..." * (len(names) > most)


def _named(cells: Cells, name: str) -> list[int]:
    exact = [index for index, theirs in enumerate(cells.header) if theirs == name]
    return exact or [index for index, theirs in enumerate(cells.spellings) if theirs == spelling(name) != ""]


def _absent(cells: Cells, name: str) -> list[int]:
    raise MdfError(f"{cells.name} has no column {name!r}. {describe_header(cells)}")


def _only(cells: Cells, indices: list[int], column: Column) -> int:
    if len(set(indices)) > 1:
        names = listed([cells.header[index] for index in indices])
        raise MdfError(
            f"{cells.name} has several columns that could be {column.name}: {names}. Rename all but one."
        )
    return indices[0]


def note_values(
    tally: Tally, column: Column, read: pl.Series, is_unread: pl.Series, lines: pl.Series
) -> None:
    """Count what `check_column` judges by."""
    tally.add(lines, {"read": read.is_not_null(), "unread": is_unread})
    if column.kind == "time":
        tally.add(lines, {"stray": (read.dt.epoch("ms") > 0) & ~read.dt.year().is_between(1971, 2100)})
    if column.valid and read.dtype.is_numeric() and (is_outside := ~read.is_between(*column.valid)).any():
        outside, lines = read.filter(is_outside).cast(pl.Float64), lines.filter(is_outside)
        is_known = ~outside.is_in([float(sentinel) for sentinel in column.unknown])
        outside, lines = outside.filter(is_known), lines.filter(is_known)
        kinds = {"outside": outside.is_not_null(), "for unknown": outside.is_in(_UNKNOWN)}
        tally.add(
            lines, kinds | {"longitude": outside.abs() <= 180, "percentage": outside.is_between(0, 100)}
        )


def check_column(column: Column, tally: Tally, strict: bool) -> None:
    """Refuse a column that as a whole is something else: another unit, spelling or quantity."""
    option = "" if column.required else "--ignore to leave the column out"
    if column.kind == "time" and column.required:
        option = f"--column {column.name}=DATE+CLOCK if the date is in another column"
    read, unread, stray, outside = (tally[kind] for kind in ("read", "unread", "stray", "outside"))
    # Lines that lack a required value are set aside and listed, so only optional columns can fail quietly.
    if unread and (strict or not read or (not column.required and _is_most(unread, read))):
        raise ColumnError(tally.first["unread"], f"cannot be read. It takes {_expected(column)}", option)
    if stray and (strict or (not column.required and stray == read)):
        raise ColumnError(tally.first["stray"], f"is impossible. It takes {_expected(column)}", option)
    is_mostly_outside = outside > tally["for unknown"] and _is_most(outside, read - outside)
    if column.valid and outside and (strict or is_mostly_outside):
        low, high = column.valid
        span = f"{low:g} or more" if high > 1e15 else f"{low:g} to {high:g}"
        remedy = "Convert or correct it"
        if column.name == "latitude" and tally["longitude"] == outside:
            remedy = "Check whether latitude and longitude are swapped"
        elif column.valid == (0, 1) and tally["percentage"] == outside:
            remedy = "Divide percentages by 100"
        raise ColumnError(
            tally.first["outside"],
            f"is out of range in {outside:,} of {read:,} values: "
            f"{column.name} is {span}{f' {column.unit}' * bool(column.unit)}. {remedy}",
            option,
        )


def _is_most(bad: int, good: int) -> bool:
    return not good or bad > max(good, 2)


def _expected(column: Column) -> str:
    if column.codes:
        return "one of " + ", ".join(f"{word} ({code})" for code, word in column.codes.items())
    if column.privacy is Privacy.IDENTIFIER:
        return (
            "UTF-8 text with every digit, and a spreadsheet rounds long numbers to the likes of 3.9E+11. "
            "Format the column as text, and enter them again"
        )
    return _EXPECTED[column.kind] + f" ({column.unit})" * bool(column.unit)
