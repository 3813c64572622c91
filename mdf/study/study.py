"""Opening a study: `mdf.open` and the `Study` that it returns."""

import os
from pathlib import Path

from mdf._utils.arguments import checks_types
from mdf._utils.files import PathLike
from mdf.study.derived.derivation import have_same_inputs, is_out_of_date
from mdf.study.reader import StudyReader
from mdf.study.storage.journal import NotWritableError, committed, finish_interrupted
from mdf.study.storage.manifest import MANIFEST, Manifest
from mdf.study.storage.part_files import ChangedError
from mdf.study.writing.branch import Overlay
from mdf.study.writing.transaction import writing

WRITER_WAIT_SECONDS = 1.0  # before a reader derives what it needs for itself


class Study(StudyReader):
    """A study's folder, open for reading. `mdf.open` gives one.

    It follows the changes that other commands make. Tables are read lazily, and a derived table is rebuilt
    first if its inputs have changed. Use one object per thread.

    Args:
        path: The study's folder.

    Example:
        >>> study = mdf.open("study")
        >>> len(study.participants), "battery" in study.tables, study.is_release
        (5, True, False)
        >>> study.table("battery").collect().height == study.row_count("battery")
        True
    """

    @checks_types
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        finish_interrupted(self.path)
        self._stamp = self._manifest_stamp()
        super().__init__(self.path, committed(self.path).manifest)
        self._overlay: Overlay | None = None  # holds the derived tables that could not be stored
        self._current: set[str] = set()  # the tables found to be up to date since the manifest was read

    def __repr__(self) -> str:
        return f"<Study {self.path}: {len(self.participants)} participants, {len(self.tables)} tables>"

    @property
    def manifest(self) -> Manifest:
        """The content of manifest.json, for mdf's own storage code. It is read again if it has changed."""
        if not self.is_pinned and (stamp := self._manifest_stamp()) != self._stamp:
            self._follow_last_commit()
            self._stamp = stamp
        return self._manifest

    @property
    def revision(self) -> object:
        """A value that differs after every change to the study. Compare it with an earlier one."""
        _ = self.manifest
        return self._stamp

    def pinned(self) -> "Study":
        """This study as it is now, for several reads that have to agree with each other.

        Returns:
            A study that does not follow changes. Reading a file that has been replaced raises `MdfError`.
        """
        study = Study(self.path)
        study.is_pinned = True
        return study

    def _follow_own_commit(self) -> None:
        if self.is_pinned:
            self._manifest = committed(self.path).manifest

    def _follow_last_commit(self) -> None:
        manifest = committed(self.path).manifest
        if self.is_pinned and not have_same_inputs(self._manifest, manifest):
            raise ChangedError(self.path)
        self._manifest, self._overlay, self._current = manifest, None, set()

    def _file(self, relative: str) -> Path:
        return self._overlay._file(relative) if self._overlay else self.path / relative

    def _make_current(self, table: str) -> None:
        manifest = self.manifest
        if table in self._current or not is_out_of_date(manifest, table):
            self._current.add(table)
            return
        try:
            with writing(self.path, wait=WRITER_WAIT_SECONDS) as writer:
                writer.table(table)
        except (PermissionError, NotWritableError):
            self._overlay = self._overlay or Overlay(self.path, self._manifest)
            self._overlay.table(table)
            self._manifest = self._overlay.manifest
        else:
            self._follow_last_commit()

    def _manifest_stamp(self) -> tuple[int, int, int] | None:
        if not (self.path / MANIFEST).is_file():
            return None
        status = (self.path / MANIFEST).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size


StudyLike = Study | PathLike


@checks_types
def open(study: StudyLike) -> Study:
    """Open a study or a release for reading. It needs no key.

    Args:
        study: Its folder. A study that is open already is returned as it is.

    Returns:
        The study. `tables` and `participants` say what it holds, and `table(name)` reads rows.

    Example:
        >>> study = mdf.open("study")
        >>> len(study.participants)
        5
        >>> study.table("battery").select("participant", "time", "level").collect().columns
        ['participant', 'time', 'level']
    """
    return open_study(study)


def open_study(study: StudyLike) -> Study:
    """The study that a function's argument stands for."""
    return Study(study) if isinstance(study, str | os.PathLike) else study
