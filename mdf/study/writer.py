"""Changing a study: one writer at a time, all or nothing."""

import os
import pkgutil
import secrets
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError
from mdf._utils.files import NO_SPACE, PathLike, delete, is_clutter, write_durably
from mdf._utils.platforms import is_reserved
from mdf.schema import TABLES, Table
from mdf.study import journal
from mdf.study.manifest import MANIFEST, NOBODY, Manifest, Part, Parts, part_path
from mdf.study.merge import in_stored_order, merge
from mdf.study.migration import migrate
from mdf.study.moving import follow_move
from mdf.study.part_files import DamagedError, is_intact, scan_files
from mdf.study.parts import Place, Run, encoded, places_of, runs
from mdf.study.provenance import PROVENANCE, SOURCE, UNKNOWN, SourceSets, provenance_of
from mdf.study.steps import STEPS, input_state, is_stale, steps_behind
from mdf.study.study import BATCH_ROWS, Selection, Study, StudyLike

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
        self._styles, self.is_pinned = {}, False
        self._building: set[str] = set()
        self._changing = threading.Lock()

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    @property
    def sets(self) -> SourceSets:
        return SourceSets(self.manifest.shared)

    def declare(self, table: Table) -> None:
        """Add a table of this study's own."""
        if table.name in TABLES:
            raise MdfError(f"{table.name!r} is one of mdf's own tables. Choose another name.")
        if is_reserved(table.name) and table.name not in self.manifest.declared:
            raise MdfError(f"Windows allows no folder called {table.name!r}. Give the table another name.")
        self.manifest.declared[table.name] = table.to_json()

    def note_setting_files(self, *files: object) -> None:
        """Remember the files among these arguments, such as a roster, so that no command writes over them."""
        paths = (Path(file).resolve() for file in files if isinstance(file, str | os.PathLike))
        self.manifest.setting_files = sorted(
            {*self.manifest.setting_files, *(str(p) for p in paths if p.is_file())}
        )

    def traced(self, name: str, participants: Collection[str] | None = None) -> pl.LazyFrame:
        """The source rows stored under `name`, with the columns that say where they came from."""
        return self.traced_parts(name, self.manifest.listed(name, participants, derived=False))

    def append(self, name: str, rows: pl.DataFrame, records: pl.Series | None = None) -> pl.Series:
        """Add the rows that the table lacks, and return which those were. See `merge` for `records`."""
        table = self.schema(name)
        rows = table.conform(rows).hstack(provenance_of(rows))
        if records is None:
            records = pl.int_range(rows.height, eager=True)
        present = self.manifest.owners(name)
        touched = places_of(table, rows)[0] if present else []
        sizes = {
            (one, part): present[one][part].rows for one, part in touched if part in present.get(one, ())
        }
        by_owner = Counter(dict.fromkeys((one for one, _ in touched), 0))
        for (one, _), size in sizes.items():
            by_owner[one] += size
        groups = list(up_to(BATCH_ROWS, by_owner, by_owner.__getitem__))
        if len(groups) <= 1:
            return self._merge_into(name, list(sizes), rows, records)
        # A few rows of everyone would otherwise load everyone's month.
        gained = pl.repeat(False, rows.height, eager=True)
        for owners in map(set, groups):
            theirs = rows["participant"].fill_null(NOBODY).is_in(owners).arg_true()
            places = [place for place in sizes if place[0] in owners]
            gained.scatter(theirs, self._merge_into(name, places, rows[theirs], records[theirs]))
        return gained

    def _merge_into(
        self, name: str, places: list[Place], rows: pl.DataFrame, records: pl.Series
    ) -> pl.Series:
        """`append`, given the stored parts in which `rows` fall."""
        table = self.schema(name)
        stored = self.traced_parts(name, places).collect() if places else rows.clear()
        merged = merge(table, stored, rows, records, self.sets)
        if merged.is_changed.any():
            files = runs(table, merged.rows)
            changed = [run for run in files if merged.is_changed[run[1] : run[1] + run[2]].any()]
            self._stage(name, merged.rows, changed)
        return merged.gained

    def extend(self, name: str, rows: pl.DataFrame, order: list[str]) -> None:
        """Add `rows` to one of the study's books, with no look for repeats, and sort them by `order`."""
        rows, owner = self.schema(name).conform(rows), pl.col("participant").fill_null(NOBODY)
        sizes = self.manifest.rows_by_owner(name)
        everyone = sorted(rows.select(owner.unique()).to_series())
        for owners in up_to(BATCH_ROWS, everyone, lambda one: sizes.get(one, 0)):
            stored = self.stored(name, owners, derived=False).collect()
            self.replace(name, pl.concat([stored, rows.filter(owner.is_in(owners))]).sort(order), owners)

    def replace(
        self,
        name: str,
        rows: pl.DataFrame,
        participants: Collection[str] | None = None,
        derived: bool = False,
        withheld: Collection[str] = (),
    ) -> None:
        """Make `rows` the table's source rows, or its `derived` rows, for `participants` (default: all).

        `withheld` columns are left out of the files, and read as null. Source rows keep their provenance
        only if they come from `traced`.
        """
        table = self.schema(name)
        rows = in_stored_order(table, table.conform(rows).hstack(provenance_of(rows)))
        self.clear(name, participants, derived)
        self._stage(name, rows.drop(withheld), list(runs(table, rows, derived)))

    def clear(
        self, name: str, participants: Collection[str] | None = None, derived: bool | None = None
    ) -> None:
        """Remove rows: everyone's or some `participants`', of both kinds or just `derived` or source ones."""
        for owner, part in self.manifest.listed(name, participants, derived):
            self.remove_part(name, owner, part)

    def remove_part(self, name: str, owner: str, part: str) -> None:
        with self._changing:
            parts, relative = self.manifest.holding(name), part_path(name, owner, part)
            self._staged.pop(relative, None)
            self._removed.add(relative)
            del parts[name][owner][part]
            if not parts[name][owner]:
                del parts[name][owner]
            if not parts[name]:
                del parts[name]

    def list_part(self, name: str, owner: str, part: str, described: Part) -> None:
        """Enter a file in the manifest. One that was removed and not staged again is listed as missing."""
        self.manifest.holding(name).setdefault(name, {}).setdefault(owner, {})[part] = described

    def keep_file(self, relative: str) -> None:
        """Leave a file on the disk that was to be deleted with the next commit."""
        self._removed.discard(relative)

    def committed_files(self) -> list[tuple[str, str, str, Part]]:
        """As `Manifest.files`, without those that this writer has staged."""
        return [file for file in self.manifest.files() if part_path(*file[:3]) not in self._staged]

    def remove_stray(self, relative: str) -> None:
        """Delete a file that the manifest does not list, with the next commit."""
        self._removed.add(relative)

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

    def rebuild_derived(self, everything: bool = False) -> None:
        """Run the automatic steps whose inputs changed or, with `everything`, all that have ever run."""
        for name, step in STEPS.items():
            is_wanted = step.automatic or (everything and name in self.manifest.derived)
            if is_wanted and is_stale(self.manifest, name):
                self.derive(name)

    def staged_for(self, manifest: Manifest) -> dict[str, str]:
        """The staged files, by their path in the study, of the parts that `manifest` lists."""
        paths = (part_path(table, owner, name) for table, owner, name, _ in manifest.files())
        return {path: self._staged[path] for path in paths if path in self._staged}

    def adopt(self, people: Collection[str], parts: Parts, staged: dict[str, str]) -> None:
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
        state, removed = self.manifest.to_bytes(), sorted(self._removed - self._staged.keys())
        if state == self._committed and not removed and not self._restores_a_file():
            return
        journal.commit(self.path, self.manifest, self._staged, removed)
        self._committed, self._staged, self._removed = state, {}, set()

    def _restores_a_file(self) -> bool:
        """Whether a staged file takes the place of a damaged one, which the manifest does not show."""
        listed = ((part_path(*place), part) for *place, part in self.manifest.files())
        return any(path in self._staged and not is_intact(self.path / path, part) for path, part in listed)

    def trace_part(self, name: str, owner: str, part: str) -> None:
        """Write a file again with the provenance columns, which format 1 did not have."""
        rows = self.traced_parts(name, [(owner, part)]).collect()
        self._stage(name, rows, [((owner, part), 0, rows.height)])

    def traced_parts(self, name: str, places: list[Place]) -> pl.LazyFrame:
        """As `traced`, for the files with these owners and names."""
        schema = pl.Schema(self.schema(name).polars_schema | PROVENANCE, check_dtypes=False)
        return self._scan(name, lambda _: places, schema).with_columns(pl.col(SOURCE).fill_null(UNKNOWN))

    def _scan(self, name: str, select: Selection, schema: pl.Schema | None = None) -> pl.LazyFrame:
        # Nobody else can commit, so the files can be checked now and read later.
        files = []
        for owner, part in select(self.manifest):
            relative = part_path(name, owner, part)
            files.append(file := self._file(relative))
            if file == self.path / relative and not is_intact(file, self.manifest.owners(name)[owner][part]):
                raise DamagedError(self.path, relative)
        return scan_files(files, schema or self.schema(name).polars_schema)

    def _stage(self, table: str, rows: pl.DataFrame, files: list[Run]) -> None:
        # All the files of a table have the same columns, for other tools' sake. A release, which has no key,
        # tells nothing of its sources.
        if self.schema(table).internal or not self.manifest.key_fingerprint:
            rows = rows.drop(PROVENANCE)
        if files:
            self._staged_file("").mkdir(exist_ok=True)
        for (owner, name), part, content in encoded(self.schema(table), rows, files):
            staged, relative = secrets.token_hex(8), part_path(table, owner, name)
            # The commit syncs small files all together. Large ones go to disk now, while other work goes on.
            write = write_durably if len(content) > LARGE_BYTES else Path.write_bytes
            write(self._staged_file(staged), content)
            with self._changing:
                superseded = self._staged.get(relative)
                self._staged[relative] = staged
                self.list_part(table, owner, name, part)
            if superseded:
                delete(self._staged_file(superseded))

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
def writing(study: StudyLike, *, create: bool = False, wait: float | None = None) -> Iterator[Writer]:
    """Lock a study, and commit the block's changes if it succeeds.

    With `create` it may be a new one, which is removed again if the block fails before any row is stored.
    `wait` is how many seconds to wait for another writer, if not the usual ones.
    """
    folder = study.path if isinstance(study, Study) else Path(study).absolute()
    is_new, is_abandoned = not folder.exists(), False
    if create and not (folder / MANIFEST).exists():
        _prepare(folder)
    elif Study(folder).manifest.release:
        raise journal.NotWritableError(f"{folder} is a release, and is frozen. Work on its working study.")
    try:
        with journal.locked(folder, wait):
            writer = Writer(folder)
            try:
                migrate(writer)
                follow_move(writer)
                yield writer
                writer.commit()
                if isinstance(study, Study):
                    study.follow_own_change()
            except Exception:
                if is_new and not journal.is_pending(folder) and not Writer(folder).manifest.parts:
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


def _prepare(folder: PathLike) -> None:
    path = Path(folder)
    is_study = any((path / name).exists() for name in (MANIFEST, journal.LOCK))
    if not is_study and (path.is_file() or any(not is_clutter(p.name) for p in path.glob("[!.]*"))):
        raise MdfError(f"{path} exists and is not a study. Name a new or empty folder.")
    path.mkdir(parents=True, exist_ok=True)
