"""Listing the files in the folders that a user gives."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mdf._utils.files import is_clutter


def files_in(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """Each file once, with a name that starts with that of the given folder. Hidden files are left out."""
    seen = set()
    for source in paths:
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            parts = path.relative_to(source).parts
            is_hidden = any(part.startswith(".") or is_clutter(part) for part in parts)
            if path.is_file() and not is_hidden and path.resolve() not in seen:
                seen.add(path.resolve())
                # macOS spells é as two characters in a name, and a table spells it as one.
                yield path, unicodedata.normalize("NFC", "/".join([source.resolve().name, *parts]))
