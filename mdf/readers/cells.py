"""The header and cells of a user's table, before any value is interpreted."""

import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from math import inf
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import polars as pl
from isal import igzip, isal_zlib

from mdf.errors import MdfError
from mdf.readers.delimited import split_text

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "str | PathLike[str] | pl.DataFrame | pl.LazyFrame | pandas.DataFrame"
Pieces: TypeAlias = "Callable[[], Iterator[Cells]]"  # goes through a table from its start, on each call

MAX_BYTES = 2**31  # of a file that is read whole, unpacked
LONGEST_LINE = 2**24  # characters
PIECE_CHARACTERS = 2**24
PIECE_CELLS = 2**22  # of Parquet or a frame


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

    @cached_property
    def spellings(self) -> list[str]:
        return [spelling(name) for name in self.header]

    def where(self, row: int) -> str:
        return self.at_line(self.places["_line"][row])

    def at_line(self, line: int) -> str:
        return f"{self.name}, {'line' if self.separator else 'row'} {line}"


def spelling(name: str) -> str:
    """A column name without its letter case, spacing and punctuation."""
    return column_name(name).replace("_", "")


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
        return _from_frame("the frame", _as_polars(source).collect(), 0)
    pieces = list(_from_file(Path(source), expected, short_rows, headless, MAX_BYTES))
    if len(pieces) == 1:
        return pieces[0]
    columns = [pl.concat(parts, rechunk=True) for parts in zip(*(p.columns for p in pieces), strict=True)]
    return replace(pieces[0], columns=columns, places=pl.concat([p.places for p in pieces], rechunk=True))


def read_in_pieces(source: Source, expected: Collection[str]) -> Pieces:
    """As `read_cells`, for a source of any size. There is always a piece, if only an empty one."""
    if not isinstance(source, str | PathLike):
        read = partial(_from_frames, "the frame", _as_polars(source))
    elif Path(source).is_file():
        read = partial(_from_file, Path(source), expected, False, (), inf)
    else:  # a pipe can be read only once
        return partial(iter, [read_cells(source, expected)])
    first = list(islice(read(), 2))
    return partial(iter, first) if len(first) == 1 else read


def cells_of_text(
    name: str,
    stream: IO[bytes],
    expected: Collection[str],
    characters: int,
    *,
    short_rows: bool = False,
    headless: Sequence[str] = (),
    most_bytes: float = inf,
) -> Iterator[Cells]:
    """The cells of a stream of text, from about so many `characters` at a time."""
    names = set(map(spelling, expected))

    def known(cells: list[str]) -> int:
        return len(names.intersection(map(spelling, cells))) if names else 0

    pieces = _lines(name, io.TextIOWrapper(stream, "utf-8-sig", errors="replace"), characters, most_bytes)
    try:
        for layout, columns, places in split_text(name, pieces, known, short_rows, headless):
            yield Cells(name, layout.header, columns, places, layout.separator)
    except (EOFError, igzip.BadGzipFile, isal_zlib.IsalError):  # type: ignore[misc]
        raise MdfError(f"{name} is a damaged or cut gzip file. Copy it again.") from None


def _lines(name: str, text: IO[str], characters: int, most_bytes: float) -> Iterator[pl.Series]:
    done = 0
    while piece := text.read(characters):
        if not done and piece.startswith(("PK\3\4", "\ufffd\ufffd\x11")):
            raise MdfError(f"{name} is a workbook or a zip. Save the table as CSV (UTF-8), or unpack it.")
        if not done and "\0" in piece[:8]:
            raise MdfError(f"{name} is not UTF-8 text. Save it as CSV (UTF-8).")
        if len(rest := text.readline(LONGEST_LINE)) == LONGEST_LINE:
            raise MdfError(f"{name} has a line of over 16 million characters. Check that it is a CSV file.")
        # The empty line keeps polars from taking the first bytes for a compressed file's.
        content = f"\n{piece}{rest}".encode()
        _check_size(name, done := done + len(content) - 1, most_bytes)
        yield pl.read_lines(content).to_series()[1:]


def _check_size(name: str, size: int, most_bytes: float) -> None:
    if size > most_bytes:
        raise MdfError(f"{name} holds over {most_bytes / 2**30:g} GiB. Split it into several files.")


def _from_file(
    path: Path, expected: Collection[str], short_rows: bool, headless: Sequence[str], most_bytes: float
) -> Iterator[Cells]:
    if not path.exists() or path.is_dir():
        raise MdfError(
            f"{path} {'is a folder' if path.is_dir() else 'does not exist'}. Name a CSV or Parquet file."
        )
    _check_size(path.name, path.stat().st_size, most_bytes)
    with path.open("rb") as file:
        if (start := file.peek()).startswith(b"PAR1") and b"\0" in start:
            content = path if path.is_file() else file.read()
            try:
                yield from _from_frames(path.name, pl.scan_parquet(content, glob=False))
            except pl.exceptions.PolarsError:
                raise MdfError(f"{path.name} is a damaged Parquet file. Copy or write it again.") from None
        else:
            yield from cells_of_text(
                path.name,
                igzip.open(file) if start.startswith(b"\x1f\x8b") else file,
                expected,
                PIECE_CHARACTERS,
                short_rows=short_rows,
                headless=headless,
                most_bytes=most_bytes,
            )


def _as_polars(frame: Any) -> pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect().lazy()  # a query's rows may come in another order each time
    if not (hasattr(frame, "reset_index") and hasattr(frame, "columns")):
        raise MdfError(f"Give a file's path, or a polars or pandas frame, not a {type(frame).__name__}.")
    frame = frame.reset_index(drop=all(name is None or name in frame.columns for name in frame.index.names))
    if not frame.columns.is_unique:
        raise MdfError("The frame has two columns of one name. Rename or drop one.")
    mixed = {name: "string" for name, dtype in frame.dtypes.items() if dtype == "object"}
    return pl.from_pandas(frame.astype(mixed).rename(columns=str)).lazy()


def _from_frames(name: str, rows: pl.LazyFrame) -> Iterator[Cells]:
    step = max(PIECE_CELLS // (len(rows.collect_schema()) + 2), 1)
    for start in range(0, max(rows.select(pl.len()).collect().item(), 1), step):
        yield _from_frame(name, rows.slice(start, step).collect(), start)


def _from_frame(name: str, frame: pl.DataFrame, rows_before: int) -> Cells:
    places = pl.DataFrame({"_line": pl.int_range(1, frame.height + 1, eager=True) + rows_before})
    places = places.with_columns(_lines=pl.lit(1, pl.Int64), _reason=pl.lit(None, pl.String))
    return Cells(name, frame.columns, frame.get_columns(), places)
