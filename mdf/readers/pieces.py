"""Reading the headed files of a source, however large, a piece at a time."""

import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

from isal import igzip

from mdf._utils.files import is_clutter
from mdf.readers.cells import Cells, cells_of_text

PIECE = 2**24  # characters


def files_in(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """Each file once, with its name from its source's own name on. Hidden files are passed over."""
    seen = set()
    for source in paths:
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            parts = path.relative_to(source).parts
            is_hidden = any(part.startswith(".") or is_clutter(part) for part in parts)
            if path.is_file() and not is_hidden and path.resolve() not in seen:
                seen.add(path.resolve())
                # macOS spells é as two characters in a name, and a table spells it as one.
                yield path, unicodedata.normalize("NFC", "/".join([source.resolve().name, *parts]))


def read_pieces(name: str, stream: IO[bytes], expected: Collection[str]) -> Iterator[Cells]:
    """Cells as `read_cells` gives them, with the file's own line numbers. A `name` ending .gz is unpacked."""
    unpacked = igzip.open(stream) if name.lower().endswith(".gz") else stream
    return cells_of_text(name, unpacked, expected, PIECE)
