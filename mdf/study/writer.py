"""Changing a study: one writer at a time, all or nothing."""

import pkgutil
import secrets
import shutil
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from mdf.batching import up_to
from mdf.errors import MdfError
from mdf.files import NO_SPACE, PathLike, write_durably
from mdf.schema import TABLES, Table
from mdf.study import journal
from mdf.study.manifest import MANIFEST, NOBODY, Manifest, Part, part_path
from mdf.study.merge import in_stored_order, merge
from mdf.study.parts import Run, encoded, places_of, runs
from mdf.study.steps import STEPS, input_state, is_stale, steps_behind
from mdf.study.study import BATCH_ROWS, Study, StudyLike

LARGE_BYTES = 2**20


class Writer(Study):
    """A study under its lock. It reads its own changes; others see them after `commit`.

    Threads may add to different tables, or for different participants, at once.
    """

    def __init__(self, path: Path, manifest: Manifest | None = None) -> None:
        self.path = path
        self._manifest = manifest or (Manifest.read(path) if (path / MANIFEST).exists() else Manifest())
        self.made_with_it: list[Path] = []  # files outside the folder that go if a new study is abandoned
        self._committed = self._manifest.to_bytes()
        self._staged: dict[str, str] = {}
        self._removed: set[str] = set()
        self._building: set[str] = set()
        self._changing = threading.Lock()

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    def declare(self, table: Table) -> None:
        """Add a table of this study's own."""
        if table.name in TABLES:
            raise MdfError(f"{table.name!r} is one of mdf's own tables. Choose another name.")
        self.manifest.declared[table.name] = table.to_json()

    def append(self, name: str, rows: pl.DataFrame, records: pl.Series | None = None) -> pl.Series:
        """Add the rows that the table lacks, and return which those were. See `merge` for `records`."""
        table = self.schema(name)
        rows = table.conform(rows)
        if records is None:
            records = pl.int_range(rows.height, eager=True)
        present = self.manifest.parts.get(name, {})
        touched = places_of(table, rows)[0] if present else []
        sizes = {
            (one, part): present[one][part].rows for one, part in touched if part in present.get(one, ())
        }
        by_owner = Counter(dict.fromkeys((one for one, _ in touched), 0))
        for (one, _), size in sizes.items():
            by_owner[one] += size
        groups = list(up_to(BATCH_ROWS, by_owner, by_owner.__getitem__))
        if len(groups) <= 1:
            return self._merge_into(table, sizes, rows, records)
        # A few rows of everyone would otherwise load everyone's month.
        gained = pl.repeat(False, rows.height, eager=True)
        for owners in map(set, groups):
            theirs = rows["participant"].fill_null(NOBODY).is_in(owners).arg_true()
            stored = {place: size for place, size in sizes.items() if place[0] in owners}
            gained.scatter(theirs, self._merge_into(table, stored, rows[theirs], records[theirs]))
        return gained

    def _merge_into(
        self, table: Table, sizes: dict[tuple[str, str], int], rows: pl.DataFrame, records: pl.Series
    ) -> pl.Series:
        """`append`, given the `sizes` of the stored parts in which `rows` fall."""
        stored = self._scan(table, list(sizes)).collect() if sizes else rows.clear()
        merged, gained = merge(table, stored, rows, records)
        if gained.any():
            self._stage(table, merged, [run for run in runs(table, merged) if sizes.get(run[0]) != run[2]])
        return gained

    def extend(self, name: str, rows: pl.DataFrame) -> None:
        """Add `rows` with no look for repeats."""
        rows, owner = self.schema(name).conform(rows), pl.col("participant").fill_null(NOBODY)
        sizes = self.manifest.rows_by_owner(name)
        everyone = sorted(rows.select(owner.unique()).to_series())
        for owners in up_to(BATCH_ROWS, everyone, lambda one: sizes.get(one, 0)):
            stored = self.stored(name, owners, derived=False).collect()
            self.replace(name, pl.concat([stored, rows.filter(owner.is_in(owners))]), owners)

    def replace(
        self,
        name: str,
        rows: pl.DataFrame,
        participants: Collection[str] | None = None,
        derived: bool = False,
        withheld: Collection[str] = (),
    ) -> None:
        """Make `rows` the table's source rows, or its `derived` rows, for `participants` (default: all).

        `withheld` columns are left out of the files, and read as null.
        """
        table = self.schema(name)
        rows = in_stored_order(table, table.conform(rows))
        self.clear(name, participants, derived)
        self._stage(table, rows.drop(withheld), list(runs(table, rows, derived)))

    def clear(
        self, name: str, participants: Collection[str] | None = None, derived: bool | None = None
    ) -> None:
        """Remove rows: everyone's or some `participants`', of both kinds or just `derived` or source ones."""
        with self._changing:
            parts = self.manifest.parts
            for owner, part in self.manifest.listed(name, participants, derived):
                self._staged.pop(part_path(name, owner, part), None)
                self._removed.add(part_path(name, owner, part))
                del parts[name][owner][part]
                if not parts[name][owner]:
                    del parts[name][owner]
            if not parts.get(name):
                parts.pop(name, None)

    def derive(self, name: str, settings: dict[str, Any] | None = None) -> None:
        """Run a step afresh, with new `settings` (plain JSON values) or with those of its last run."""
        if settings is None:
            settings = self.manifest.derived.get(name, {}).get("settings", {})
        self._building.add(name)
        try:
            for table in STEPS[name].outputs:
                self.clear(table, derived=True)
            for table in STEPS[name].inputs:
                self._make_current(table)
            pkgutil.resolve_name(STEPS[name].build)(self, settings)
        finally:
            self._building.remove(name)
        self.manifest.derived[name] = {"settings": settings, "inputs": input_state(self.manifest, name)}

    def staged_for(self, manifest: Manifest) -> dict[str, str]:
        """The staged files, by their path in the study, of the parts that `manifest` lists."""
        paths = (part_path(table, *part) for table in manifest.parts for part in manifest.listed(table))
        return {path: self._staged[path] for path in paths if path in self._staged}

    def adopt(
        self, people: Collection[str], parts: dict[str, dict[str, dict[str, Part]]], staged: dict[str, str]
    ) -> None:
        """Take on a branch's `parts` for these people, and the files that it staged."""
        mine = self.staged_for(Manifest(parts=parts))
        for table in list(self.manifest.parts):
            self.clear(table, people)
        for table, owners in parts.items():
            self.manifest.parts.setdefault(table, {}).update(owners)
            self._removed -= {part_path(table, owner, name) for owner in owners for name in owners[owner]}
        self._staged |= mine | staged

    def scratch_file(self) -> Path:
        """A new path among the staged files, which lasts until the next commit."""
        path = self._staged_file(secrets.token_hex(8))
        path.parent.mkdir(exist_ok=True)
        return path

    def commit(self) -> None:
        """Publish the changes so far."""
        if (state := self.manifest.to_bytes()) == self._committed:
            return
        journal.commit(self.path, self.manifest, self._staged, sorted(self._removed - self._staged.keys()))
        self._committed, self._staged, self._removed = state, {}, set()

    def _stage(self, table: Table, rows: pl.DataFrame, files: list[Run]) -> None:
        if files:
            self._staged_file("").mkdir(exist_ok=True)
        for (owner, name), part, content in encoded(table, rows, files):
            staged, relative = secrets.token_hex(8), part_path(table.name, owner, name)
            # The commit syncs small files all together. Large ones go to disk now, while other work goes on.
            write = write_durably if len(content) > LARGE_BYTES else Path.write_bytes
            write(self._staged_file(staged), content)
            with self._changing:
                superseded = self._staged.get(relative)
                self._staged[relative] = staged
                self.manifest.parts.setdefault(table.name, {}).setdefault(owner, {})[name] = part
            if superseded:
                self._staged_file(superseded).unlink()

    def _file(self, relative: str) -> Path:
        staged = self._staged.get(relative)
        return self._staged_file(staged) if staged else self.path / relative

    def _staged_file(self, name: str) -> Path:
        return self.path / journal.STAGING / name

    def _make_current(self, table: str) -> None:
        for step in steps_behind(self.manifest, table):
            if step in self._building:
                return
            if is_stale(self.manifest, step):
                self.derive(step)


@contextmanager
def writing(study: StudyLike, *, create: bool = False) -> Iterator[Writer]:
    """Lock a study, and commit the block's changes if it succeeds.

    With `create` it may be a new one, which is removed again if the block fails before any row is stored.
    """
    folder = study.path if isinstance(study, Study) else Path(study).absolute()
    is_new = not folder.exists()
    if create and not (folder / MANIFEST).exists():
        _prepare(folder)
    elif Study(folder).manifest.release:
        raise journal.NotWritableError(f"{folder} is a release, and is frozen. Work on its working study.")
    try:
        with journal.locked(folder):
            writer = Writer(folder)
            try:
                yield writer
                writer.commit()
            except Exception:
                if is_new and not journal.is_pending(folder) and not Writer(folder).manifest.parts:
                    shutil.rmtree(folder)
                    for path in writer.made_with_it:
                        path.unlink()
                raise
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        raise MdfError(
            f"The disk that holds {folder} is full. The study is intact: free some space and run this again."
        ) from error


def _prepare(folder: PathLike) -> None:
    path = Path(folder)
    is_study = any((path / name).exists() for name in (MANIFEST, journal.LOCK))
    if not is_study and (path.is_file() or any(path.glob("[!.]*"))):
        raise MdfError(f"{path} exists and is not a study. Name a new or empty folder.")
    path.mkdir(parents=True, exist_ok=True)
