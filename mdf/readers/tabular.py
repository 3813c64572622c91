"""The one place where a user's headed table becomes typed columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.readers import times, values
from mdf.readers.cells import Cells, Source, read_cells
from mdf.readers.matching import check_column, match_columns
from mdf.readers.values import ColumnError, first_row
from mdf.schema import Column, Privacy
from mdf.study.clock import zone_named

DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
SYNONYMS: Mapping[str, Sequence[str]] = {
    "participant": ("participant_id", "participant_code"),
    "time": ("timestamp", "datetime"),
    "start": ("start_time", "start_date"),
    "end": ("end_time", "end_date"),
    "latitude": ("lat",),
    "longitude": ("lon", "lng", "long"),
}
_ROUNDED_IDENTIFIER = r"^\+?\d([.,]\d+)?[eE]\+\d+$"


@dataclass(frozen=True)
class Conventions:
    """What settles values that can be read in several ways. With None, such a value is an error."""

    timezone: str | None = None  # of times that carry no offset
    date_order: str | None = None  # dmy, mdy or ymd
    decimal: str | None = None  # point or comma
    options: Collection[
        str
    ] = ()  # those that messages may suggest: --column, --ignore, --date-order, --decimal

    def __post_init__(self) -> None:
        if self.date_order and self.date_order not in times.DATE_ORDERS:
            raise unknown("date order", self.date_order, times.DATE_ORDERS)
        if self.decimal and self.decimal not in DECIMAL_MARKS:
            raise unknown("decimal mark", self.decimal, ("point", "comma"))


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
    names = [name for column in columns for name in (column.name, *synonyms.get(column.name, ()))]
    mapped = [part for theirs in (mapping or {}).values() for part in (theirs, *theirs.split("+"))]
    cells = read_cells(source, [*names, *mapped], short_rows=strict, headless=headless)
    return type_cells(
        cells,
        columns,
        mapping=mapping,
        conventions=conventions,
        synonyms=synonyms,
        ignore=ignore,
        strict=strict,
    )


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
    conventions = conventions or Conventions()
    found = match_columns(cells, columns, mapping or {}, synonyms, ignore, "--column" in conventions.options)
    present = [column for column in columns if column.name in found]
    given = {column.name: _given(cells, found[column.name], column, strict) for column in present}
    typer = _Typer(cells, present, given, conventions)
    typed, unread, reasons = [], {}, [pl.col("_reason")]
    for column in present:
        theirs = "+".join(cells.header[index] for index in found[column.name])
        try:
            typed.append(read := typer.read(column).alias(column.name))
            is_unread = read.is_null() & given[column.name].is_not_null()
            check_column(column, read, is_unread, strict)
        except ColumnError as error:
            option = f". Or give {error.option}" if error.option.split(" ")[0] in conventions.options else ""
            raise MdfError(f"{cells.where(error.row)}: column {theirs!r} {error}{option}.") from None
        if not column.required:
            unread[column.name] = is_unread
        elif read.has_nulls():
            cause = (
                f"{column.name} is not UTF-8 text" if column.kind == "string" else f"unreadable {column.name}"
            )
            reasons.append(
                pl.when(is_unread).then(pl.lit(cause)).when(read.is_null()).then(pl.lit(f"no {column.name}"))
            )
    rows = pl.DataFrame([*typed, *cells.places]).with_columns(pl.coalesce(reasons))
    is_sound = rows["_reason"].is_null()
    if strict and not is_sound.all():
        row = first_row(~is_sound)
        raise MdfError(f"{cells.where(row)}: {rows['_reason'][row]}. Correct or remove that line.")
    used = {index for indices in found.values() for index in indices}
    unused = [name for index, name in enumerate(cells.header) if name and index not in used]
    nulled = {name: count for name, mask in unread.items() if (count := int((mask & is_sound).sum()))}
    return Sheet(cells.name, rows, unused, nulled, typer.at_clock_change)


def _given(cells: Cells, indices: list[int], column: Column, strict: bool) -> pl.Series:
    """A column's cells, null where they say that nothing is known; text, unless their type already fits."""
    first, *more = (cells.columns[index] for index in indices)
    if first.dtype.is_nested() or first.dtype in (pl.Binary, pl.Object):
        raise MdfError(
            f"{cells.name}: column {first.name!r} holds {first.dtype}. Give one plain value per row."
        )
    if isinstance(first.dtype, pl.Duration):
        first = first.dt.total_milliseconds() / 1000
    if not more and column.kind == "time" and first.dtype in (pl.Datetime, pl.Date):
        # pandas holds dates that were typed by hand as midnights.
        is_naive = isinstance(first.dtype, pl.Datetime) and not first.dtype.time_zone
        return first.dt.date() if strict and is_naive and (first == first.dt.truncate("1d")).all() else first
    if not more and _is_numeric(column) and (first.dtype.is_numeric() or first.dtype == pl.Boolean):
        return first.cast(pl.Float64).fill_nan(None)
    text = values.as_text(first)
    for part in more:
        text = text + " " + values.as_text(part)
    # NA can be a participant's code, a group or a label.
    is_name = column.required or column.privacy in (Privacy.PARTICIPANT, Privacy.LOCATION)
    return text if column.kind == "string" and is_name else values.blanked(text)


def _is_numeric(column: Column) -> bool:
    return column.kind in ("int", "float", "float32")


class _Typer:
    """Reads the columns of one table, each with the evidence of the others."""

    def __init__(
        self, cells: Cells, columns: list[Column], given: dict[str, pl.Series], conventions: Conventions
    ) -> None:
        self.cells, self.columns, self.given, self.conventions = cells, columns, given, conventions
        self.at_clock_change = pl.repeat(False, cells.places.height, eager=True)

    def read(self, column: Column) -> pl.Series:
        given = self.given[column.name]
        if not given.count():
            return pl.Series(dtype=column.dtype).clear(len(given))
        if column.kind == "time":
            return self._instants(given, column)
        if _is_numeric(column):
            return self._numbers(given, column)
        if column.kind == "bool":
            return values.as_booleans(given)
        if column.codes:
            return values.as_codes(given, column)
        words = values.as_words(given, unescape=bool(self.cells.separator))
        if column.privacy is Privacy.IDENTIFIER:
            return values.blanked(words, f"{_ROUNDED_IDENTIFIER}|\ufffd").str.replace(r"^(\+?\d+)\.0$", "$1")
        return values.blanked(words, "\ufffd")

    def _alike(self, column: Column) -> Iterator[pl.Series]:
        for other in self.columns:
            is_alike = other.kind == column.kind or (_is_numeric(other) and _is_numeric(column))
            if is_alike and other is not column and self.given[other.name].dtype == pl.String:
                yield self.given[other.name]

    def _numbers(self, given: pl.Series, column: Column) -> pl.Series:
        if given.dtype == pl.String:
            mark = DECIMAL_MARKS.get(self.conventions.decimal or "")
            given = values.as_numbers(given, column, mark, self.cells.separator, self._alike(column))
        numbers = given.round() if column.kind == "int" else given
        numbers = numbers.cast(column.dtype, strict=False)
        # A fraction in a column of counts is in another unit, such as confidences from 0 to 1.
        is_read = (numbers == given) if column.kind == "int" else numbers.is_finite()
        return numbers.set(~is_read.fill_null(True), None)

    def _instants(self, given: pl.Series, column: Column) -> pl.Series:
        read = times.read_times(given, self.conventions.date_order, self._alike(column))
        if not read["wall"].count():
            return read["utc"]
        if not self.conventions.timezone:
            raise ColumnError(
                first_row(read["wall"].is_not_null()),
                "has a time with no time zone. Say which zone it is in, as in --timezone Europe/Rome or UTC",
            )
        wall = read["wall"]
        if column.name == "end":
            wall = wall.dt.offset_by("1d").zip_with(read["is_date"], wall)
        placed, is_odd = times.place(
            wall, zone_named(self.conventions.timezone), self.given.get("participant")
        )
        self.at_clock_change |= is_odd
        return read["utc"].fill_null(placed)
