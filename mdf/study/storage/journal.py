"""All-or-nothing changes to a study folder.

New files wait in a staging folder. Writing the journal there commits them: from then on, whoever holds the
lock finishes the moves. Staged files with no journal are leftovers, and are discarded.
"""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from posixpath import dirname
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from mdf._utils.errors import MdfError
from mdf._utils.files import delete, move, sync_all, sync_folder, write_durably
from mdf.study.storage.manifest import MANIFEST, Manifest

STAGING, LOCK, JOURNAL = ".staging", ".lock", "journal.json"
LOCK_WAIT_SECONDS = 10.0
_kept_from_writers: ContextVar[Path | None] = ContextVar("kept_from_writers", default=None)


class NotWritableError(MdfError):
    """The study cannot be changed: it is a release, or another process is writing to it."""


class ReadOnlyError(NotWritableError, PermissionError):
    """The study's folder or disk cannot be written to."""


@contextmanager
def locked(folder: Path, wait: float | None = None) -> Iterator[None]:
    """Hold the study's one write lock, with any interrupted change finished or discarded."""
    if folder == _kept_from_writers.get():
        try:
            yield
        finally:
            _finish_or_discard(folder)
        return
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
        _finish_or_discard(folder)
        yield
    finally:
        try:
            _finish_or_discard(folder)
        finally:
            lock.release()


@contextmanager
def without_other_writers(folder: Path) -> Iterator[None]:
    """Keep other commands from changing the study, while this one may still do so."""
    with locked(folder):
        token = _kept_from_writers.set(folder)
        try:
            yield
        finally:
            _kept_from_writers.reset(token)


def is_pending(folder: Path) -> bool:
    """Whether a change has been committed, and its files are not all in place yet."""
    return (folder / STAGING / JOURNAL).exists()


def finish_interrupted(folder: Path) -> None:
    """Complete a committed change whose writer died. A live writer completes its own."""
    if is_pending(folder):
        with suppress(NotWritableError, PermissionError), locked(folder, wait=0):
            pass


class Commit(NamedTuple):
    """A study's state after one change."""

    manifest: Manifest
    staged: dict[str, Path]  # by their path in the study, files that may not have been moved there yet


def committed(folder: Path) -> Commit:
    """The study's last commit, also while its files are being moved into place. Takes no lock."""
    staging = folder / STAGING
    with suppress(FileNotFoundError, NotADirectoryError):  # there is no journal, or it was just finished
        plan = _read_plan(folder)
        content = (staging / MANIFEST).read_bytes()
        if plan == _read_plan(folder):  # otherwise that manifest belongs to a later change
            staged = {target: _within(staging, name) for target, name in plan["moves"]}
            return Commit(Manifest.from_bytes(content, folder), staged)
    return Commit(Manifest.read(folder), {})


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
    move(staging / "plan", staging / JOURNAL)
    sync_folder(staging)
    _finish_or_discard(folder)


def _finish_or_discard(folder: Path) -> None:
    """Carry out the journal if there is one, and then remove the staging folder."""
    staging = folder / STAGING
    if is_pending(folder):
        plan = _read_plan(folder)
        for target, staged in plan["moves"]:
            source, destination = _within(staging, staged), _within(folder, target)
            with suppress(FileNotFoundError):  # moved before the interruption
                move(source, destination)
        parents = {dirname(target) for target, _ in plan["moves"]}
        sync_all([folder / parent for parent in parents | set(map(dirname, parents))])
        for removal in plan["removals"]:
            delete(_within(folder, removal))
            for parent in Path(removal).parents[:-1]:
                with suppress(OSError):  # not empty
                    (folder / parent).rmdir()
        delete(staging / JOURNAL)
    delete(staging)


def _read_plan(folder: Path) -> dict[str, Any]:
    path = folder / STAGING / JOURNAL
    try:
        plan = json.loads(path.read_bytes())
        moves = [(str(target), str(staged)) for target, staged in plan["moves"]]
        return {"moves": moves, "removals": [str(removal) for removal in plan["removals"]]}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise MdfError(
            f"{path} is damaged. Delete {path.parent}, and then run `mdf check {folder}`."
        ) from error


def _within(folder: Path, relative: str) -> Path:
    # Studies are passed around, so a journal is not trusted to name files elsewhere.
    if (path := Path(relative)).anchor or ".." in path.parts:
        raise MdfError(f"The journal in {folder} names a file outside the study. Delete {STAGING}.")
    return folder / path
