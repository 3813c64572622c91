"""All-or-nothing changes to a study folder.

New files wait in a staging folder. Writing the journal there commits them: from then on, whoever holds the
lock finishes the moves. Staged files with no journal are leftovers, and are discarded.
"""

import errno
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from posixpath import dirname

from filelock import FileLock, Timeout

from mdf.errors import MdfError
from mdf.files import sync_all, sync_folder, write_durably
from mdf.study.manifest import MANIFEST, Manifest

STAGING, LOCK, JOURNAL = ".staging", ".lock", "journal.json"
LOCK_WAIT_SECONDS = 10.0


class NotWritableError(MdfError):
    """The study cannot be changed: it is a release, or another process is writing to it."""


class ReadOnlyError(NotWritableError, PermissionError):
    """The study's folder or disk cannot be written to."""


@contextmanager
def locked(folder: Path, wait: float | None = None) -> Iterator[None]:
    """Hold the study's one write lock, with any interrupted change finished or discarded."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=LOCK_WAIT_SECONDS if wait is None else wait)
    except Timeout:
        raise NotWritableError(
            f"Another command is writing to {folder}. Try again when it is done."
        ) from None
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise ReadOnlyError(f"{folder} is read-only. Work on a copy.") from error
        raise
    try:
        _settle(folder)
        yield
    finally:
        try:
            _settle(folder)
        finally:
            lock.release()


def is_pending(folder: Path) -> bool:
    return (folder / STAGING / JOURNAL).exists()


def finish_interrupted(folder: Path) -> None:
    """Complete a committed change whose writer died. A live writer completes its own."""
    if is_pending(folder):
        with suppress(NotWritableError, PermissionError), locked(folder, wait=0):
            pass


def commit(folder: Path, manifest: Manifest, moves: dict[str, str], removals: list[str]) -> None:
    """Put staged files in place (`moves`: path in the study -> staged name), and delete `removals`."""
    staging = folder / STAGING
    staging.mkdir(exist_ok=True)
    # Everything that needs disk space comes before the journal.
    for parent in {dirname(target) for target in moves}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    sync_all([staging / name for name in moves.values()])
    write_durably(staging / MANIFEST, manifest.to_bytes())
    plan = {"moves": [*moves.items(), (MANIFEST, MANIFEST)], "removals": removals}
    write_durably(staging / "plan", json.dumps(plan).encode())
    (staging / "plan").replace(staging / JOURNAL)
    sync_folder(staging)
    _settle(folder)


def _settle(folder: Path) -> None:
    staging = folder / STAGING
    if is_pending(folder):
        plan = json.loads((staging / JOURNAL).read_bytes())
        for target, staged in plan["moves"]:
            source, destination = _within(staging, staged), _within(folder, target)
            with suppress(FileNotFoundError):  # moved before the interruption
                source.replace(destination)
        parents = {dirname(target) for target, _ in plan["moves"]}
        sync_all([folder / parent for parent in parents | set(map(dirname, parents))])
        for removal in plan["removals"]:
            _within(folder, removal).unlink(missing_ok=True)
            for parent in Path(removal).parents[:-1]:
                with suppress(OSError):  # not empty
                    (folder / parent).rmdir()
        (staging / JOURNAL).unlink()
    if staging.exists():
        shutil.rmtree(staging)


def _within(folder: Path, relative: str) -> Path:
    # Studies are passed around, so a journal is not trusted to name files elsewhere.
    if (path := Path(relative)).anchor or ".." in path.parts:
        raise MdfError(f"The journal in {folder} names a file outside the study. Delete {STAGING}.")
    return folder / path
