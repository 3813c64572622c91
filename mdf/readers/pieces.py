"""Reading the headed files of a source, however large, a piece at a time."""

import io
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import polars as pl
from isal import igzip, isal_zlib

from mdf.errors import MdfError
from mdf.readers.cells import LONGEST_RECORD, Cells, cells_of_text

PIECE = 2**24  # characters


def files_in(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """Each file once, with its name from its source's own name on. Hidden files are passed over."""
    seen = set()
    for source in paths:
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            parts = path.relative_to(source).parts
            is_hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
            if path.is_file() and not is_hidden and path.resolve() not in seen:
                seen.add(path.resolve())
                yield path, "/".join([source.resolve().name, *parts])


def read_pieces(name: str, stream: IO[bytes], expected: Collection[str]) -> Iterator[Cells]:
    """Cells as `read_cells` gives them, with the file's own line numbers. A `name` ending .gz is unpacked."""
    unpacked = igzip.open(stream) if name.lower().endswith(".gz") else stream
    text = io.TextIOWrapper(unpacked, "utf-8-sig", errors="replace")
    header, lines_before = "", 0
    try:
        while piece := _next_piece(name, text):
            cells = cells_of_text(name, (header + piece).encode(), expected)
            yield replace(
                cells, places=cells.places.with_columns(pl.col("_line") + lines_before - bool(header))
            )
            header = header or piece.split("\n", cells.header_line)[cells.header_line - 1] + "\n"
            lines_before += piece.count("\n")
    except (EOFError, igzip.BadGzipFile, isal_zlib.IsalError):  # type: ignore[misc]
        raise MdfError(f"{name} is a damaged or cut gzip file. Copy it again.") from None


def _next_piece(name: str, text: IO[str]) -> str:
    """Whole lines, ending outside quotes."""
    parts = [text.read(PIECE), text.readline(2**24)]
    if len(parts[1]) == 2**24:
        raise MdfError(f"{name} has a line of over 16 million characters. Check that it is a CSV file.")
    quotes = sum(part.count('"') for part in parts)
    while quotes % 2 and parts[-1] and len(parts) < LONGEST_RECORD:
        parts.append(text.readline(2**24))
        quotes += parts[-1].count('"')
    return "".join(parts)
