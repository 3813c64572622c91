"""The one place where a user's headed table becomes typed columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.cells import Cells, Pieces, Source, read_cells
from mdf.readers.interpreter import Conventions, Interpreter
from mdf.readers.matching import match_columns
from mdf.schema import Column

__all__ = ["SYNONYMS", "Conventions", "Sheet", "expected_names", "read_table", "type_cells", "type_pieces"]

SYNONYMS: Mapping[str, Sequence[str]] = {
    "participant": ("participant_id", "participant_code"),
    "time": ("timestamp", "datetime"),
    "start": ("start_time", "start_date"),
    "end": ("end_time", "end_date"),
    "latitude": ("lat",),
    "longitude": ("lon", "lng", "long"),
}


@dataclass(frozen=True, eq=False)
class Sheet:
    """Typed `rows`: the columns that were found, then `_line`, `_lines` and `_reason` as in a Batch.

    A line has a `_reason` if it is malformed, or if a required value is missing or unreadable. Single values
    outside a column's range are left for `mdf.loading.validation.validate`.
    """

    name: str
    rows: pl.DataFrame
    unused: list[str]  # the file's other columns
    nulled: dict[str, int]  # unreadable optional values, by column
    at_clock_change: pl.Series  # rows whose distinct wall-clock times may have become one instant
    codes: Collection[str] = ()  # the whole file's participants, if it has a column `other`


def read_table(
    source: Source,
    columns: Sequence[Column],
    *,
    mapping: Mapping[str, str] | None = None,
    conventions: Conventions | None = None,
    synonyms: Mapping[str, Sequence[str]] = SYNONYMS,
    ignore: Collection[str] = (),
    strict: bool = False,
    headless: Sequence[str] = (),
) -> Sheet:
    """Read `columns` from a CSV, TSV or Parquet file, or a frame.

    `mapping` (ours -> theirs) comes before our own names, and those before `synonyms`; `ignore` names columns
    of the file to leave unread. `strict` suits short files typed by hand: a line may leave out its last
    cells, and any bad line or value is an error. A bare date in a column named `end` includes that whole day.
    `headless` names the columns of a file that may come with no header.
    """
    cells = read_cells(
        source, expected_names(columns, mapping, synonyms), short_rows=strict, headless=headless
    )
    return type_cells(
        cells,
        columns,
        mapping=mapping,
        conventions=conventions,
        synonyms=synonyms,
        ignore=ignore,
        strict=strict,
    )


def expected_names(
    columns: Sequence[Column], mapping: Mapping[str, str] | None, synonyms: Mapping[str, Sequence[str]]
) -> list[str]:
    """The names by which to know the header."""
    names = [name for column in columns for name in (column.name, *synonyms.get(column.name, ()))]
    return names + [part for theirs in (mapping or {}).values() for part in (theirs, *theirs.split("+"))]


def type_cells(
    cells: Cells,
    columns: Sequence[Column],
    *,
    mapping: Mapping[str, str] | None = None,
    conventions: Conventions | None = None,
    synonyms: Mapping[str, Sequence[str]] = SYNONYMS,
    ignore: Collection[str] = (),
    strict: bool = False,
) -> Sheet:
    """The second half of `read_table`, for readers that choose their columns after seeing the header."""
    pieces = partial(iter, [cells])
    (sheet,) = type_pieces(
        pieces, columns, mapping or {}, conventions or Conventions(), synonyms, ignore, strict
    )
    return sheet


def type_pieces(
    pieces: Pieces,
    columns: Sequence[Column],
    mapping: Mapping[str, str],
    conventions: Conventions,
    synonyms: Mapping[str, Sequence[str]],
    ignore: Collection[str],
    strict: bool = False,
) -> Iterator[Sheet]:
    """As `type_cells`, a piece at a time, and with the same rows wherever the pieces end.

    The last sheet has the rows that lie at a clock change. A column that is wrong as a whole is refused just
    before it, so nothing should be stored until then.
    """
    surveyed = pieces()
    cells = next(surveyed)
    found = match_columns(cells, columns, mapping, synonyms, ignore, "--column" in conventions.options)
    used = {index for indices in found.values() for index in indices}
    unused = [name for index, name in enumerate(cells.header) if name and index not in used]
    interpreter = Interpreter(cells, columns, found, conventions, strict)
    if (second := next(surveyed, None)) is None:
        interpreter.survey(cells, given := interpreter.given(cells), is_whole=True)
        rows, nulled = interpreter.read(cells, given)
    else:
        for piece in chain([cells, second], surveyed):
            interpreter.survey(piece, interpreter.given(piece))
        unsettled = []
        for piece in pieces():
            rows, nulled = interpreter.read(piece, interpreter.given(piece))
            if rows["_unsettled"].any():
                unsettled.append(rows.filter("_unsettled"))
                rows = rows.filter(~pl.col("_unsettled"))
            yield Sheet(
                cells.name, rows.drop("_unsettled"), unused, nulled, rows["_unsettled"], interpreter.codes
            )
        rows, nulled = pl.concat([rows.clear(), *unsettled]), {}
    interpreter.check()
    if strict and (bad := rows.drop_nulls("_reason")).height:
        raise MdfError(f"{cells.at_line(bad['_line'][0])}: {bad['_reason'][0]}. Correct or remove that line.")
    rows, at_clock_change = interpreter.settle(rows)
    yield Sheet(cells.name, rows, unused, nulled, at_clock_change, interpreter.codes)
