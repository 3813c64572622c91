"""The header and cells of a user's table, before any value is interpreted."""

import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from math import inf
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import polars as pl
from isal import igzip, isal_zlib

from mdf._utils.errors import MdfError
from mdf.readers import qualtrics
from mdf.readers.delimited import split_text
from mdf.readers.other_files import refuse_other_files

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
    zones: dict[int, str] = field(default_factory=dict)  # by column, where the source states its times' zone

    @cached_property
    def spellings(self) -> list[str]:
        return [spelling(name) for name in self.header]

    def named(self, names: Collection[str]) -> list[pl.Series]:
        """The columns that the header gives these names."""
        return [c.alias(name) for name, c in zip(self.header, self.columns, strict=True) if name in names]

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
        return next(_from_frames("the frame", as_polars(source), whole=True))
    pieces = list(_from_file(Path(source), expected, short_rows, headless, MAX_BYTES))
    if len(pieces) == 1:
        return pieces[0]
    columns = [pl.concat(parts, rechunk=True) for parts in zip(*(p.columns for p in pieces), strict=True)]
    return replace(pieces[0], columns=columns, places=pl.concat([p.places for p in pieces], rechunk=True))


def read_in_pieces(source: Source, expected: Collection[str]) -> Pieces:
    """As `read_cells`, for a source of any size. There is always a piece, if only an empty one."""
    if not isinstance(source, str | PathLike):
        read = partial(_from_frames, "the frame", as_polars(source))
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
    names = set(map(spelling, expected)) - {""}  # as a pattern such as * is spelt, and any empty cell

    def known(cells: list[str]) -> int:
        return len(names.intersection(map(spelling, cells))) if names else 0

    pieces = _lines(name, io.TextIOWrapper(stream, "utf-8-sig", errors="replace"), characters, most_bytes)
    try:
        for layout, columns, places in split_text(name, pieces, known, short_rows, headless):
            yield Cells(name, layout.header, columns, places, layout.separator, layout.zones)
    except (EOFError, igzip.BadGzipFile, isal_zlib.IsalError):  # type: ignore[misc]
        raise MdfError(f"{name} is a damaged or cut gzip file. Copy it again.") from None


def _lines(name: str, text: IO[str], characters: int, most_bytes: float) -> Iterator[pl.Series]:
    done = 0
    while piece := text.read(characters):
        rest = text.readline(LONGEST_LINE)
        if not done:
            refuse_other_files(name, piece + rest)
        if len(rest) == LONGEST_LINE:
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


def as_polars(frame: Any) -> pl.LazyFrame:
    """A polars or pandas frame's rows, in a fixed order."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect().lazy()  # a query's rows may come in another order each time
    if not (hasattr(frame, "reset_index") and hasattr(frame, "columns")):
        raise MdfError(f"Give a file's path, or a polars or pandas frame, not a {type(frame).__name__}.")
    if not frame.columns.is_unique:
        raise MdfError("The frame has two columns of one name. Rename or drop one.")
    frame = _with_index(frame)
    if any(dtype.name in ("object", "geometry") for dtype in frame.dtypes):
        frame = frame.infer_objects()
        frame = frame.drop(columns=[name for name, dtype in frame.dtypes.items() if dtype.name == "geometry"])
        frame = frame.astype({name: "string" for name, dtype in frame.dtypes.items() if dtype == "object"})
    return pl.from_pandas(frame.rename(columns=str)).lazy()


def _with_index(frame: Any) -> Any:
    """A pandas frame with its index as columns, unless that only numbers the rows."""
    index, added = frame.index, {}
    for level, name in enumerate(index.names):
        # The keys of `pandas.concat` have no name, and often say whose the rows are.
        if name is None and level < index.nlevels - 1:
            name = f"index {level}"
        if name is not None and name not in frame.columns:
            added[str(name)] = index.get_level_values(level)
    numbered = frame.reset_index(drop=True)
    return numbered.assign(**added)[[*added, *frame.columns]] if added else numbered


def _from_frames(name: str, rows: pl.LazyFrame, *, whole: bool = False) -> Iterator[Cells]:
    # pandas takes the rows under a Qualtrics header for data.
    top = rows.head(2).collect()
    texts = [
        [(column[n] or "") if column.dtype == pl.String else "" for column in top] for n in range(top.height)
    ]
    above = next((n for n, row in enumerate(texts, 1) if any(map(qualtrics.is_import_ids, row))), 0)
    zones = qualtrics.time_zones(texts[above - 1]) if above else {}
    height = max(rows.select(pl.len()).collect().item(), above + 1)
    step = height if whole else max(PIECE_CELLS // (len(rows.collect_schema()) + 2), 1)
    for start in range(above, height, step):
        frame = rows.slice(start, step).collect()
        places = pl.DataFrame({"_line": pl.int_range(start + 1, start + frame.height + 1, eager=True)})
        places = places.with_columns(_lines=pl.lit(1, pl.Int64), _reason=pl.lit(None, pl.String))
        yield Cells(name, frame.columns, frame.get_columns(), places, zones=zones)
