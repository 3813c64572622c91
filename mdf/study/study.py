"""Reading a study."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike
from mdf.schema import TABLES, Table
from mdf.study.clock import Clock
from mdf.study.info import participants_of
from mdf.study.journal import NotWritableError, committed, finish_interrupted
from mdf.study.manifest import MANIFEST, NOBODY, Manifest, part_path, table_of
from mdf.study.part_files import ChangedError, File, scan_one_commit
from mdf.study.parts import Place
from mdf.study.provenance import PROVENANCE, SOURCE
from mdf.study.stated_styles import COLUMNS, Statements, stated_styles
from mdf.study.steps import have_same_inputs, is_stale, steps_behind

BATCH_ROWS = 2_000_000
WRITER_WAIT_SECONDS = 1.0  # before a reader derives what it needs for itself

Selection = Callable[[Manifest], list[Place]]  # picks some of a table's parts


class Study:
    """A study folder. Tables are read lazily, and derived ones are rebuilt first if their inputs changed."""

    _statements: tuple[str, Statements] | None = None  # with their tables' fingerprint

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        finish_interrupted(self.path)
        self._stamp = self._manifest_stamp()
        self._manifest = committed(self.path).manifest
        self._overlay: Study | None = None  # holds what a read-only or busy study could not store
        self._current: set[str] = set()  # tables found up to date since the manifest was read
        self._styles: dict[tuple[str, str], pl.DataFrame] = {}
        self.is_pinned = False

    def __repr__(self) -> str:
        return f"<Study {self.path}: {len(self.participants)} participants, {len(self.tables)} tables>"

    @property
    def manifest(self) -> Manifest:
        if not self.is_pinned and (stamp := self._manifest_stamp()) != self._stamp:
            self._move_to(committed(self.path).manifest)
            self._stamp = stamp
        return self._manifest

    @property
    def tables(self) -> list[str]:
        """The names of the tables that hold rows."""
        return sorted(self.manifest.parts)

    @property
    def participants(self) -> list[str]:
        """The codes of everyone who has data."""
        return participants_of(self.manifest)

    def schema(self, name: str) -> Table:
        """The declaration of a table, built in or this study's own."""
        if (name := table_of(name)) in TABLES:
            return TABLES[name]
        if name in self.manifest.declared:
            try:
                return Table.from_json(self.manifest.declared[name])
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise MdfError(f"{self.path / MANIFEST} is damaged. Restore it from a backup.") from error
        raise unknown("table", name, [*TABLES, *self.manifest.declared])

    def table(self, name: str, participants: Collection[str] | None = None) -> pl.LazyFrame:
        """A table, for everyone or for some `participants`. One with no rows is empty and typed."""
        self._make_current(name)
        return self.stored(name, participants)

    def stored(
        self, name: str, participants: Collection[str] | None = None, derived: bool | None = None
    ) -> pl.LazyFrame:
        """A table as it lies on disk, with no rebuild; `derived` picks the derived rows or the others."""
        table = self.schema(name)
        if isinstance(participants, str):
            participants = [participants]
        owners = None if participants is None or not table.partitioned else list(participants)
        rows = self._scan(name, lambda manifest: manifest.listed(name, owners, derived))
        if participants is None or table.partitioned or "participant" not in table:
            return rows
        return rows.filter(pl.col("participant").is_in(list(participants)))

    def between(self, name: str, participants: Collection[str], first: int, last: int) -> pl.LazyFrame:
        """A table filed by participant, without the files that lie outside two epoch milliseconds."""
        self._make_current(name)

        def within(manifest: Manifest) -> list[Place]:
            parts, listed = manifest.owners(name), manifest.listed(name, participants)
            return [(owner, part) for owner, part in listed if parts[owner][part].reaches(first, last)]

        return self._scan(name, within)

    def batches(self, *tables: str, rows: int = BATCH_ROWS) -> Iterator[list[str]]:
        """Groups of participants with about `rows` rows in `tables`, for work in bounded memory."""
        for name in tables:
            self._make_current(name)
        counts = [self.manifest.rows_by_owner(name) for name in tables]
        everyone = sorted(set[str]().union(*counts) - {NOBODY})
        return up_to(rows, everyone, lambda participant: sum(count.get(participant, 0) for count in counts))

    def clock(self) -> Clock:
        """Local time by the study's zones."""
        return Clock(self.manifest.timezone, self.table("timezones").collect())

    def declared_styles(self, name: str) -> pl.DataFrame:
        """The `participant`, `device` and logging `style` of rows whose format or import stated a style."""
        sources = "".join(self.manifest.fingerprint(table) for table in ("uploads", "roster"))
        if (key := (name, self.manifest.fingerprint(name) + sources)) not in self._styles:
            if self._statements is None or self._statements[0] != sources:
                self._statements = sources, Statements(self)
            rows = self._scan(name, lambda manifest: manifest.listed(name, derived=False), COLUMNS)
            self._styles[key] = stated_styles(self, self._statements[1], name, rows)
        return self._styles[key]

    def source_numbers(self, name: str) -> pl.LazyFrame:
        """For each row of a table that was not derived, the number of its source or set of sources."""
        schema = pl.Schema({SOURCE: PROVENANCE[SOURCE]})
        return self._scan(name, lambda manifest: manifest.listed(name, derived=False), schema)

    def pinned(self) -> "Study":
        """This study as it is now. Reading a file that has been replaced since raises `ChangedError`."""
        study = Study(self.path)
        study.is_pinned = True
        return study

    def follow_own_change(self) -> None:
        """Let a pinned study go on with a commit that its own command has just made."""
        if self.is_pinned:
            self._manifest = committed(self.path).manifest

    def _move_to(self, manifest: Manifest) -> None:
        if self.is_pinned and not have_same_inputs(self._manifest, manifest):
            raise ChangedError(self.path)
        self._manifest, self._overlay, self._current = manifest, None, set()

    def _scan(self, name: str, select: Selection, schema: pl.Schema | None = None) -> pl.LazyFrame:
        """Rows that come from one commit, however long after this call they are collected."""

        def files() -> list[File]:
            parts = self.manifest.owners(name)
            paths = ((part_path(name, *place), parts[place[0]][place[1]]) for place in select(self._manifest))
            return [File(relative, self._file(relative), part) for relative, part in paths]

        def newer_files() -> list[File]:
            self._move_to(committed(self.path).manifest)
            self._make_current(name)
            return files()

        return scan_one_commit(
            self.path, files(), newer_files, schema or self.schema(name).polars_schema, self.is_pinned
        )

    def _file(self, relative: str) -> Path:
        return self._overlay._file(relative) if self._overlay else self.path / relative

    def _make_current(self, table: str) -> None:
        manifest = self.manifest
        if manifest.release or table in self._current:
            return
        if not any(is_stale(manifest, step) for step in steps_behind(manifest, table)):
            self._current.add(table)
            return
        from mdf.study.writer import writing  # the writer is itself a Study

        try:
            with writing(self.path, wait=WRITER_WAIT_SECONDS) as writer:
                writer.table(table)
        except (PermissionError, NotWritableError):
            self._derive_elsewhere(table)
        else:
            self._move_to(committed(self.path).manifest)

    def _derive_elsewhere(self, table: str) -> None:
        from mdf.study.overlay import Overlay

        self._overlay = self._overlay or Overlay(self.path, self._manifest)
        self._overlay.table(table)
        self._manifest = self._overlay.manifest

    def _manifest_stamp(self) -> tuple[int, int, int] | None:
        if not (self.path / MANIFEST).is_file():
            return None
        status = (self.path / MANIFEST).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size


StudyLike = Study | PathLike


def open_study(study: StudyLike) -> Study:
    """Open the study in a folder. It needs no key."""
    return study if isinstance(study, Study) else Study(study)


open = open_study  # as users call it: mdf.open
