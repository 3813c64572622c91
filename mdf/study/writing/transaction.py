"""The one way to change a study: `with writing(study) as writer`, which is all or nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mdf._utils.errors import MdfError
from mdf._utils.files import NO_SPACE, PathLike, delete, is_clutter
from mdf.study.reader import StudyReader
from mdf.study.sources import from_rows, to_rows
from mdf.study.storage import journal
from mdf.study.storage.manifest import MANIFEST
from mdf.study.storage.part_files import DamagedError
from mdf.study.writing.migration import migrate
from mdf.study.writing.writer import Writer


@contextmanager
def writing(
    study: StudyReader | PathLike, *, create: bool = False, wait: float | None = None
) -> Iterator[Writer]:
    """Lock a study, and commit the block's changes if it succeeds.

    With `create` it may be a new one, which is removed again if the block fails before any row is stored.
    `wait` is how many seconds to wait for another writer, if not the usual ones.
    """
    folder = study.path if isinstance(study, StudyReader) else Path(study).absolute()
    is_new, is_abandoned = not folder.exists(), False
    if create and not (folder / MANIFEST).exists():
        _make_folder(folder)
    elif _is_release(folder):
        raise journal.NotWritableError(f"{folder} is a release, and is frozen. Work on its working study.")
    try:
        with journal.locked(folder, wait):
            writer = Writer(folder)
            try:
                migrate(writer)
                follow_move(writer)
                yield writer
                writer.commit()
                if isinstance(study, StudyReader):
                    study._follow_own_commit()
            except Exception:
                if is_new and not journal.is_pending(folder) and not Writer(folder).tables:
                    for path in [*folder.iterdir(), *writer.made_with_it]:
                        if path.name != journal.LOCK:
                            delete(path)
                    is_abandoned = True
                raise
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        raise MdfError(
            f"The disk that holds {folder} is full. The study is intact: free some space and run this again."
        ) from error
    finally:
        if is_abandoned:  # only now, since Windows deletes no lock that is held
            with suppress(OSError):  # another command has begun here
                (folder / journal.LOCK).unlink(missing_ok=True)
                folder.rmdir()


def _is_release(folder: Path) -> bool:
    journal.finish_interrupted(folder)
    return bool(journal.committed(folder).manifest.release)


def _make_folder(path: Path) -> None:
    """Make a new study's folder, unless something else is there."""
    is_study = any((path / name).exists() for name in (MANIFEST, journal.LOCK))
    if not is_study and (path.is_file() or any(not is_clutter(p.name) for p in path.glob("[!.]*"))):
        raise MdfError(f"{path} exists and is not a study. Name a new or empty folder.")
    path.mkdir(parents=True, exist_ok=True)


def moved_along(study: StudyReader, path: str) -> str:
    """Where a file would be if it had moved as the study has since it was last changed."""
    earlier = study.manifest.folder
    with suppress(ValueError):  # Windows relates no paths on different drives
        if earlier and earlier != str(study.path.resolve()):
            return os.path.normpath(study.path.resolve() / os.path.relpath(path, earlier))
    return path


def follow_move(writer: Writer) -> None:
    """Point a study that has moved at the files that came with it."""
    manifest = writer.manifest

    def present(path: str) -> str:
        moved = moved_along(writer, path)
        return moved if Path(moved).exists() and not Path(path).exists() else path

    if manifest.folder and manifest.folder != str(writer.path.resolve()):
        moved = (moved_along(writer, path) for path in manifest.setting_files)
        manifest.setting_files = sorted({*manifest.setting_files, *(p for p in moved if Path(p).is_file())})
        if manifest.roster_file:
            manifest.roster_file["path"] = present(manifest.roster_file["path"])
        manifest.models = {present(path): people for path, people in manifest.models.items()}
        manifest.releases = {present(path): people for path, people in manifest.releases.items()}
        with suppress(DamagedError):
            sources = from_rows(writer.stored("uploads").collect())
            for source in sources:
                source.path = source.path and present(source.path)
                if root := source.options.get("root"):
                    source.options["root"] = present(root)
            writer.replace("uploads", to_rows(sources))
    if manifest.key_fingerprint:  # a release, which has no key, tells nothing of where it was made
        manifest.folder = str(writer.path.resolve())
