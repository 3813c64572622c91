"""Scratch folders. They hold people's data, so one that a killed command leaves is found and removed.

A command holds the lock beside its scratch folder for as long as it lives, so a folder whose lock is free is
a leftover. A note in the system's temporary folder tells where each one is.
"""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from mdf._utils.platforms import delete

PREFIX = ".mdf-scratch-"
PATTERN = PREFIX + "[0-9a-f]" * 12
NOTE = ".where"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, and remove it afterwards, with any leftovers beside it.

    With no `parent`, it is in the system's temporary folder, and private.
    """
    home = (parent or _temporary()).absolute()
    _clear(home)
    folder = home / f"{PREFIX}{secrets.token_hex(6)}"
    lock = _lock(folder)
    with suppress(OSError):  # some network drives have no locks, and mkdir reports any other fault
        lock.acquire()
    try:
        try:
            # What is moved out of a private folder stays private on Windows, which an output should not.
            folder.mkdir(mode=0o777 if parent else 0o700)
        except OSError as error:
            error.filename = str(home)  # the user knows no scratch folder
            raise
        if parent:
            with suppress(OSError):  # a full temporary folder need not stop a write elsewhere
                _note(folder).touch(mode=0o600)
                _note(folder).write_bytes(os.fsencode(home))
        yield folder
    finally:
        _remove(folder, lock)


def clear_leftovers(*folders: Path) -> list[Path]:
    """Remove the scratch folders of killed commands. Returns those that could not be removed.

    It looks in `folders`, in the system's temporary folder, and wherever the notes there point. The scratch
    folders of running commands are left alone.
    """
    homes = {_temporary(), *(folder.absolute() for folder in folders)}
    for note in filter(Path.is_file, _temporary().glob(PATTERN + NOTE)):
        with suppress(OSError):  # another user's, or its command has just ended
            homes.add(Path(os.fsdecode(note.read_bytes())))
    return [stuck for home in sorted(homes) for stuck in _clear(home)]


def _clear(home: Path) -> list[Path]:
    stuck = []
    for folder in list(home.glob(PATTERN)):
        try:
            (lock := _lock(folder)).acquire()
            _remove(folder, lock)
        except Timeout:
            continue  # its command is running
        except OSError:
            stuck.append(folder)
    return stuck


def _lock(folder: Path) -> BaseFileLock:
    return FileLock(f"{folder}.lock", timeout=0, thread_local=False)


def _remove(folder: Path, lock: BaseFileLock) -> None:
    try:
        if folder.exists():
            delete(folder)
    finally:
        lock.release()
    with suppress(OSError):  # neither holds any data
        Path(lock.lock_file).unlink(missing_ok=True)
        _note(folder).unlink(missing_ok=True)


def _note(folder: Path) -> Path:
    return _temporary() / f"{folder.name}{NOTE}"


def _temporary() -> Path:
    return Path(tempfile.gettempdir())
