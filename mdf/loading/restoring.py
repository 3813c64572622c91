"""Restoring a study's missing and damaged files from its sources."""

from pathlib import Path

from mdf.errors import MdfError
from mdf.files import PathLike
from mdf.loading.corrections import stored_roster_file
from mdf.loading.intake import Intake
from mdf.loading.ledger import totals
from mdf.study.integrity import Listed, faulty_files
from mdf.study.manifest import DERIVED, MANIFEST, NOBODY, part_path, table_of, with_held
from mdf.study.sources import CONTEXTKIT, Source
from mdf.study.steps import STEPS
from mdf.study.writer import Writer

CHECKED_WHOLE_BYTES = 256 * 2**20  # in a larger study, a nightly run reads only the files that look changed


class Restoration:
    """Takes the faulty files out of a study, has their sources read again, and tells what came back."""

    def __init__(self, writer: Writer, is_thorough: bool) -> None:
        self._writer = writer
        self._faulty = faulty_files(writer.path, _suspects(writer, is_thorough))
        self._absent: list[Source] = []
        self._rows_before = {(table, owner): self._rows(table, owner) for table, owner, _, _ in self._faulty}
        for table, owner, name, _ in self._faulty:
            set_aside(writer, table, owner, name)
        if any(table == "ledger" for table, _, _, _ in self._faulty):
            writer.manifest.lines = totals(writer.stored("ledger"))

    def roster(self, loader: Intake, given: PathLike | None) -> PathLike | None:
        """The roster to apply: the one `given` or, if its rows were lost, the study's own file."""
        lost = [
            part_path(*file[:3]) for file in self._faulty if table_of(file[0]) in ("roster", "participants")
        ]
        if given is not None or not lost:
            return given
        if (
            (stored := stored_roster_file(loader))
            or "roster" in self._writer.tables
            or not loader.ownership.has_roster
        ):
            return stored
        raise MdfError(f"{self._writer.path / lost[0]} is missing or damaged. Give --roster to restore it.")

    def choose_sources(self, loader: Intake) -> None:
        lost = [(table_of(table), owner) for table, owner, name, _ in self._faulty if name != DERIVED]
        loader.is_correcting |= bool(self._faulty)
        if ("uploads", NOBODY) in lost:  # every source looks new
            loader.books.expect_repeats()
        for source in loader.register.sources:
            if source.id and not source.waiting and any(_may_feed(loader, source, *place) for place in lost):
                if loader.register.is_at_hand(source):
                    source.reread_because = "a file of the study was damaged"
                else:
                    self._absent.append(source)

    def report(self, loader: Intake) -> None:
        """Say what was restored. Rows that did not come back are a cost."""
        for table, owner, name, _ in self._faulty:
            path, short = (
                Path(part_path(table, owner, name)),
                self._rows_before[table, owner] - self._rows(table, owner),
            )
            if short <= 0 or name == DERIVED or table == "ledger":
                loader.note(f"Restored {path.as_posix()}, which was missing or damaged.")
                continue
            loader.costs.append(
                f"{self._writer.path / path} is missing or damaged, and the sources at hand leave {short:,} "
                "of its rows lost. Put it back from a backup if you can."
            )
            for source in self._absent:
                if _may_feed(loader, source, table_of(table), owner):
                    source.reread_because, source.is_excused = "a file of the study was damaged", True
            loader.register.save()

    def _rows(self, table: str, owner: str) -> int:
        owned = (self._writer.manifest.owners(name).get(owner, {}) for name in with_held(table_of(table)))
        return sum(part.rows for parts in owned for name, part in parts.items() if name != DERIVED)


def set_aside(writer: Writer, table: str, owner: str, name: str) -> None:
    """Take a faulty file out of the study. If mdf derived it, it is derived again."""
    writer.remove_part(table, owner, name)
    for step, run in writer.manifest.derived.items():
        if name == DERIVED and table in STEPS[step].outputs:
            run["inputs"] = {"damaged": table}


def _suspects(writer: Writer, is_thorough: bool) -> list[Listed]:
    files = writer.committed_files()
    if is_thorough or not files:
        return files
    last_commit, total, suspects = (writer.path / MANIFEST).stat().st_ctime_ns, 0, []
    for file in files:
        path = writer.path / part_path(*file[:3])
        status = path.stat() if path.exists() else None
        total += status.st_size if status else 0
        if status is None or max(status.st_ctime_ns, status.st_mtime_ns) > last_commit:
            suspects.append(file)
    return files if total <= CHECKED_WHOLE_BYTES else suspects


def _may_feed(loader: Intake, source: Source, table: str, owner: str) -> bool:
    if source.format == CONTEXTKIT:
        holders = loader.ownership.holders(source.device or "")
        return "device" in loader.writer.schema(table) and table != "roster" and owner in holders
    return table in source.tables or (table == "ledger" and owner == NOBODY)
