"""Files that can be trusted: a crash leaves the old version or the new, and a checksum tells which."""

import errno
import hashlib
import os
import secrets
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from mdf.errors import MdfError

PathLike = str | os.PathLike[str]
SYNCS_AT_ONCE = 16
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def checksum(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_durably(path: Path, content: bytes | memoryview, mode: int = 0o666) -> None:
    """Write `content` and wait until it is on the disk."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Wait until the folder's renames are on the disk. Windows has no such call, nor needs it."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_all(paths: Collection[Path]) -> None:
    """Wait until many files or folders are on the disk. Asked at once, it can write them in one go."""

    def sync(path: Path) -> None:
        if path.is_dir():
            sync_folder(path)
        else:
            with path.open("r+b") as file:
                os.fsync(file.fileno())

    with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
        list(pool.map(sync, paths))


@contextmanager
def replacing(target: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `target` if the block succeeds."""
    path = Path(target)
    if path.is_dir():
        raise MdfError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
