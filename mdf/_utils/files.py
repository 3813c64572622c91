"""Files that can be trusted: a crash leaves the old version or the new, and a checksum tells which."""

import errno
import hashlib
import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from mdf._utils import platforms
from mdf._utils.errors import MdfError
from mdf._utils.platforms import delete
from mdf._utils.scratch import scratch_folder

PathLike = str | os.PathLike[str]
SYNCS_AT_ONCE = 16
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# What Finder and Explorer leave in the folders that they show, and in the zips that they make.
CLUTTER = {".ds_store", ".localized", "__macosx", "desktop.ini", "ehthumbs.db", "icon\r", "thumbs.db"}


def checksum(path: Path) -> str:
    """Work out a file's SHA-256.

    Args:
        path: The file.

    Returns:
        64 hexadecimal digits.

    Example:
        >>> from pathlib import Path
        >>> len(mdf.support.checksum(Path("roster.csv")))
        64
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name is macOS's or Windows' own, such as `.DS_Store` or `._a.csv`."""
    return name.lower() in CLUTTER or name.startswith("._")


def is_empty(folder: Path) -> bool:
    """Whether a folder looks empty to its user."""
    return all(is_clutter(path.name) for path in folder.iterdir())


def is_within(path: PathLike, other: PathLike) -> bool:
    """Whether `path` is `other` or lies in it, however they are spelt. Neither need exist.

    On macOS, `Study` and `study` are one folder, and `resolve` does not tell.
    """
    inner, outer = Path(path).resolve(), Path(other).resolve()
    if not outer.exists():
        return inner.is_relative_to(outer)
    return any(place.exists() and place.samefile(outer) for place in (inner, *inner.parents))


def write_durably(path: Path, content: bytes | memoryview) -> None:
    """Write a file, and wait until its content is on the drive. `sync_all` on its folder saves its name.

    Args:
        path: The file. If it exists, it keeps its permissions.
        content: All that it is to hold.

    Example:
        >>> from pathlib import Path
        >>> mdf.support.write_durably(Path("note.txt"), b"kept")
        >>> Path("note.txt").read_bytes()
        b'kept'
    """
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        platforms.flush_drive(file.fileno())


def write_private(path: Path, content: bytes) -> None:
    """Write a secret that only this user can read. It is written whole or not at all, and synced.

    Args:
        path: The file to make or replace.
        content: All that it is to hold.

    Example:
        >>> from pathlib import Path
        >>> mdf.support.write_private(Path("salt"), b"secret")
        >>> Path("salt").read_bytes()
        b'secret'
    """
    with replacing(path) as scratch:
        make_private_file(scratch)
        scratch.write_bytes(content)


def make_private_file(path: Path) -> None:
    """Make an empty file that only this user can read.

    Args:
        path: The file, which must not exist yet.

    Example:
        >>> from pathlib import Path
        >>> mdf.support.make_private_file(Path("upload.zip"))
        >>> Path("upload.zip").stat().st_size
        0
    """
    path.touch(mode=0o600, exist_ok=False)
    platforms.keep_to_owner(path)


def make_private_folder(folder: Path) -> None:
    """Make a folder whose files only this user can read, unless it exists.

    Args:
        folder: The folder. Any missing parents are made too.

    Example:
        >>> from pathlib import Path
        >>> mdf.support.make_private_folder(Path("inbox"))
        >>> Path("inbox").is_dir()
        True
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if platforms.WINDOWS and is_empty(folder):
        platforms.keep_to_owner(folder)
    sync_folder(folder.absolute().parent)


def sync_folder(folder: Path) -> None:
    """Wait until the folder's renames are on the drive."""
    sync_all([folder])


def sync_all(paths: Collection[Path]) -> None:
    """Wait until files, and the names in folders, would survive a power cut.

    Args:
        paths: Files and folders of one drive. Given together, the drive can write them in one go.

    Example:
        >>> from pathlib import Path
        >>> mdf.support.sync_all([Path("roster.csv"), Path()])
    """
    # Windows cannot sync a folder. Syncing a file there also saves the renames made before.
    wanted = [path for path in paths if not (platforms.WINDOWS and path.is_dir())]
    if len(wanted) > 1:
        with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
            list(pool.map(_sync, wanted[1:]))
    if wanted:
        _sync(wanted[0], is_last=True)


def _sync(path: Path, is_last: bool = False) -> None:
    access = os.O_RDWR if platforms.WINDOWS else os.O_RDONLY
    descriptor = platforms.patiently(lambda: os.open(path, access), path)
    try:
        os.fsync(descriptor)
        if is_last:
            platforms.flush_drive(descriptor)
    except OSError as error:
        if not (error.errno in platforms.NOT_SUPPORTED and path.is_dir()):  # as on some network drives
            raise
    finally:
        os.close(descriptor)


def move(source: Path, target: Path) -> None:
    """Rename a file or folder in one step. On Windows, wait a while for a program that has it open.

    Args:
        source: The file or folder.
        target: Its new path. A file or an empty folder that is there is replaced.

    Example:
        >>> from pathlib import Path
        >>> mdf.support.move(Path("roster.csv"), Path("people.csv"))
        >>> Path("roster.csv").exists(), Path("people.csv").exists()
        (False, True)
    """
    if source.is_dir() and target.is_dir() and is_empty(target):
        delete(target)
    platforms.patiently(lambda: source.replace(target), target)


@contextmanager
def replacing(target: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same name, that replaces `target` if the block succeeds."""
    path = Path(target)
    if path.is_dir():
        raise MdfError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent) as folder:
        yield (scratch := folder / path.name)
        sync_all([scratch])
        move(scratch, path)
    sync_folder(path.parent)
