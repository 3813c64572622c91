"""The header and cells of a user's table, before any value is interpreted."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl
from isal import igzip, isal_zlib

from mdf.errors import MdfError

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "str | PathLike[str] | pl.DataFrame | pl.LazyFrame | pandas.DataFrame"

MAX_BYTES = 2**31  # of text, unpacked
SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
LONGEST_RECORD = 200  # lines; past this, an open quote is taken for a stray one
_FENCE = r"^```\w*$"


@dataclass(frozen=True, eq=False)
class Cells:
    """A table as saved: one of `columns` per name in `header`, text unless the source has types.

    `places` has, per row: `_line`, from 1 (in Parquet or a frame, the row); `_lines`, how many it spans;
    and `_reason`, why it could not be split into cells. Blank rows are left out.
    """

    name: str
    header: list[str]
    columns: list[pl.Series]
    places: pl.DataFrame
    separator: str | None = None  # None unless the source is text
    header_line: int = 0  # from 1; 0 if the names come from elsewhere

    @cached_property
    def spellings(self) -> list[str]:
        return [spelling(name) for name in self.header]

    def where(self, row: int) -> str:
        return f"{self.name}, {'line' if self.separator else 'row'} {self.places['_line'][row]}"


def spelling(name: str) -> str:
    """A column name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def column_name(header: str) -> str:
    """A file's name for a column as mdf would write it: `PHQ-9 total` is `phq_9_total`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold()).strip("_")


def read_cells(
    source: Source, expected: Collection[str] = (), *, short_rows: bool = False, headless: Sequence[str] = ()
) -> Cells:
    """Read delimited UTF-8 text (gzipped or not), Parquet, or a polars or pandas frame.

    The header is the line with most of the `expected` names or, failing that, the first as wide as the table.
    With `short_rows`, a line may leave out its last cells, as in a file typed by hand. `headless` names the
    columns of a file that has that many, and no header.
    """
    if not isinstance(source, str | PathLike):
        return _from_frame("the frame", _as_polars(source))
    path = Path(source)
    if not path.exists() or path.is_dir():
        raise MdfError(
            f"{path} {'is a folder' if path.is_dir() else 'does not exist'}. Name a CSV or Parquet file."
        )
    content = _content(path)
    if content.startswith(b"PAR1") and b"\0" in content:
        try:
            return _from_frame(path.name, pl.read_parquet(content))
        except pl.exceptions.PolarsError:
            raise MdfError(f"{path.name} is a damaged Parquet file. Copy or write it again.") from None
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise MdfError(f"{path.name} is a workbook or a zip. Save the table as CSV (UTF-8), or unpack it.")
    if b"\0" in content[:8]:
        raise MdfError(f"{path.name} is not UTF-8 text. Save it as CSV (UTF-8).")
    content = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read().encode()
    lines = pl.read_lines(content or b"\n").to_series()
    del content
    return _from_lines(path.name, lines, {spelling(name) for name in expected}, short_rows, headless)


def cells_of_text(name: str, content: bytes, expected: Collection[str]) -> Cells:
    """As `read_cells`, for valid UTF-8 that is already in memory."""
    if b"\0" in content[:8]:
        raise MdfError(f"{name} is not UTF-8 text. Save it as CSV (UTF-8).")
    return _from_lines(name, pl.read_lines(content).to_series(), set(map(spelling, expected)), False)


def _content(path: Path) -> bytes:
    too_large = MdfError(f"{path.name} holds over {MAX_BYTES / 2**30:g} GiB. Split it into several files.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    unpacked = io.BytesIO()
    try:
        with igzip.open(io.BytesIO(content)) as stream:
            while unpacked.write(stream.read(2**22)):
                if unpacked.tell() > MAX_BYTES:
                    raise too_large
    except (EOFError, OSError, isal_zlib.IsalError):  # type: ignore[misc]
        raise MdfError(f"{path.name} is a damaged or cut gzip file. Copy it again.") from None
    return unpacked.getvalue()


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not (hasattr(frame, "reset_index") and hasattr(frame, "columns")):
        raise MdfError(f"Give a file's path, or a polars or pandas frame, not a {type(frame).__name__}.")
    frame = frame.reset_index(drop=all(name is None or name in frame.columns for name in frame.index.names))
    if not frame.columns.is_unique:
        raise MdfError("The frame has two columns of one name. Rename or drop one.")
    mixed = {name: "string" for name, dtype in frame.dtypes.items() if dtype == "object"}
    return pl.from_pandas(frame.astype(mixed).rename(columns=str))


def _from_frame(name: str, frame: pl.DataFrame) -> Cells:
    places = pl.DataFrame({"_line": pl.int_range(1, frame.height + 1, eager=True)})
    places = places.with_columns(_lines=pl.lit(1, pl.Int64), _reason=pl.lit(None, pl.String))
    return Cells(name, frame.columns, frame.get_columns(), places)


def _split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # a cell too long to be a name
        return []


def _find_header(name: str, top: list[str], expected: set[str]) -> tuple[int, str, list[str]]:
    """The header's index among the `top` lines, the separator, and the names."""
    tables = {
        s: {at: cells for at, line in enumerate(top) if any(cells := _split(line, s))} for s in SEPARATORS
    }
    if not all(tables.values()):
        raise MdfError(f"{name} is empty. It needs a header and lines of data.")

    def usual_width(separator: str) -> tuple[bool, int, int]:
        width, count = max(Counter(map(len, tables[separator].values())).items(), key=lambda c: c[::-1])
        return width > 1, count, width

    ranked = sorted(SEPARATORS, key=usual_width, reverse=True)
    candidates = [(at, s, cells) for s in ranked for at, cells in tables[s].items()]

    def known(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        return len(expected.intersection(map(spelling, candidate[2]))), sum(map(bool, candidate[2]))

    if expected and known(best := max(candidates, key=known))[0]:
        return best
    width = usual_width(ranked[0])[2]
    return next((c for c in candidates if sum(map(bool, c[2])) > width / 2), candidates[0])


def _from_lines(
    name: str, lines: pl.Series, expected: set[str], short_rows: bool, headless: Sequence[str] = ()
) -> Cells:
    at, separator, header = _find_header(name, lines.head(HEADER_WITHIN).to_list(), expected)
    while not header[-1]:
        header.pop()
    header_text = lines[at]
    if len(header) == len(headless) and not expected.intersection(map(spelling, header)):
        at, header, header_text = at - 1, list(headless), ""
    line, mark, width = pl.col("line"), re.escape(separator), len(header)
    rows = pl.DataFrame({"line": lines}).with_row_index("_line", 1).slice(at + 1)
    rows = rows.with_columns(pl.col("_line").cast(pl.Int64), _lines=pl.lit(1, pl.Int64))
    rows = rows.with_columns(_reason=pl.when(line == header_text).then(pl.lit("repeats the header")))
    unquoted = line
    if rows["line"].str.contains('"', literal=True).any():
        rows = _requoted(rows, separator, width)
        unquoted = line.str.replace_all('"[^"]*"', "x")
    rows = rows.filter(~line.str.contains(rf'^(\s|{mark}|"")*$|{_FENCE}'))
    fields = rows.select(unquoted.str.count_matches(separator, literal=True) + 1).to_series()
    # Empty cells past the header are padding only if that is the file's habit; otherwise cells have shifted.
    is_long = fields > width
    if is_long.any():
        spills = rows.select(unquoted.str.strip_chars_end(f"{separator} ").str.count_matches(mark) >= width)
        is_long &= spills.to_series() | ((fields != fields.median()) & (not short_rows))
    misfit = (
        pl.when(is_long)
        .then(pl.lit("more fields than the header"))
        .when((fields < width) & (not short_rows))
        .then(pl.lit("fewer fields than the header"))
    )
    rows = rows.with_columns(pl.coalesce("_reason", misfit))
    body = io.BytesIO()
    names = [str(index) for index in range(width)]
    body.write(f"{separator.join(names)}\n".encode())
    sound = rows.select(pl.when(pl.col("_reason").is_null()).then(line).otherwise(pl.lit('""')))
    sound.write_csv(body, include_header=False, quote_style="never")
    frame = pl.read_csv(body.getvalue(), separator=separator, infer_schema=False, truncate_ragged_lines=True)
    return Cells(name, header, frame.get_columns(), rows.drop("line"), separator, at + 1)


def _requoted(rows: pl.DataFrame, separator: str, width: int) -> pl.DataFrame:
    """Join the lines of records that span several, and mend loose quoting, so that each row is strict CSV."""
    mark = re.escape(separator)
    cell = f'("([^"]|"")*"|[^"{mark}]*)'
    lines = rows["line"]
    mended: list[tuple[int, str, int, str | None]] = []
    resume = 0
    for start in (~lines.str.contains(f"^{cell}({mark}{cell})*$")).arg_true().to_list():
        if start < resume:
            continue
        following = (lines[at] + "\n" for at in range(start, min(start + LONGEST_RECORD, len(lines))))
        reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            is_paired = reader.line_num == 1 and lines[start].count('"') % 2 == 0  # as in "a" ,b
            cells = _split(lines[start], separator) if is_paired else []
        if not cells or (reader.line_num > 1 and len(cells) < width):
            mended.append((start, "?", 1, "unmatched quote"))
            continue
        quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells)
        mended.append((start, separator.join(quoted), reader.line_num, None))
        resume = start + reader.line_num
        mended += [(at, "", 1, None) for at in range(start + 1, resume)]
    if not mended:
        return rows
    at, *changes = zip(*mended, strict=True)
    return rows.with_columns(
        rows[name].scatter(at, pl.Series(values, dtype=rows[name].dtype))
        for name, values in zip(("line", "_lines", "_reason"), changes, strict=True)
    )
