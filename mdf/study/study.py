"""Reading a study."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from mdf.batching import up_to
from mdf.errors import unknown
from mdf.files import PathLike
from mdf.schema import TABLES, Table
from mdf.study.clock import Clock
from mdf.study.info import participants_of
from mdf.study.journal import finish_interrupted
from mdf.study.manifest import MANIFEST, NOBODY, Manifest, part_path
from mdf.study.steps import is_stale, steps_behind

BATCH_ROWS = 2_000_000


class Study:
    """A study folder. Tables are read lazily, and derived ones are rebuilt first if their inputs changed."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        finish_interrupted(self.path)
        self._stamp = self._manifest_stamp()
        self._manifest = Manifest.read(self.path)
        self._overlay: Study | None = None  # holds what a read-only study could not store
        self._current: set[str] = set()  # tables found up to date since the manifest was read

    def __repr__(self) -> str:
        return f"<Study {self.path}: {len(self.participants)} participants, {len(self.tables)} tables>"

    @property
    def manifest(self) -> Manifest:
        if (stamp := self._manifest_stamp()) != self._stamp:
            self._stamp, self._manifest, self._overlay = stamp, Manifest.read(self.path), None
            self._current = set()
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
        if name in TABLES:
            return TABLES[name]
        if name in self.manifest.declared:
            return Table.from_json(self.manifest.declared[name])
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
        rows = self._scan(
            table, self.manifest.listed(name, participants if table.partitioned else None, derived)
        )
        if participants is None or table.partitioned or "participant" not in table:
            return rows
        return rows.filter(pl.col("participant").is_in(list(participants)))

    def between(self, name: str, participants: Collection[str], first: int, last: int) -> pl.LazyFrame:
        """A table filed by participant, without the files that lie outside two epoch milliseconds."""
        self._make_current(name)
        parts, listed = self.manifest.parts.get(name, {}), self.manifest.listed(name, participants)
        within = [(owner, part) for owner, part in listed if parts[owner][part].reaches(first, last)]
        return self._scan(self.schema(name), within)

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

    def _scan(self, table: Table, parts: list[tuple[str, str]]) -> pl.LazyFrame:
        if not parts:
            return table.empty().lazy()
        return pl.scan_parquet(
            [self._file(part_path(table.name, *part)) for part in parts],
            schema=table.polars_schema,
            missing_columns="insert",  # a column declared since the part was written is null
            glob=False,
            hive_partitioning=False,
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
            with writing(self.path) as writer:
                writer.table(table)
        except PermissionError:
            self._derive_elsewhere(table)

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
