"""Restoring a study's missing and damaged files from its sources."""

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike
from mdf.loading.corrections import correct, stored_roster_file
from mdf.loading.intake import Intake
from mdf.loading.ledger import totals
from mdf.loading.review import review
from mdf.loading.settling import read_again
from mdf.loading.uploads import read_waiting
from mdf.study.integrity import Listed, faulty_files
from mdf.study.manifest import DERIVED, MANIFEST, NOBODY, part_path, table_of, with_held
from mdf.study.parts import UNDATED
from mdf.study.sources import CONTEXTKIT, IMPORT, Source
from mdf.study.steps import STEPS
from mdf.study.writer import Writer

CHECKED_WHOLE_BYTES = 256 * 2**20  # in a larger study, a nightly run reads only the files that look changed


class Restoration:
    """Takes the faulty files out of a study, reads their sources again, and tells what came back."""

    def __init__(self, writer: Writer, is_thorough: bool) -> None:
        self._writer = writer
        self._faulty = faulty_files(writer.path, _suspects(writer, is_thorough))
        self._rows_before = {file: self._rows(*file[:3]) for file in self._faulty}
        for table, owner, name, _ in self._faulty:
            set_aside(writer, table, owner, name)
        if any(table == "ledger" for table, _, _, _ in self._faulty):
            writer.manifest.lines = totals(writer.stored("ledger"))

    def restore(self, loader: Intake, roster: PathLike | None) -> None:
        """Call it before anything new is read or corrected, which would hide how many rows came back."""
        if not self._faulty:
            return
        loader.is_correcting = True
        lost = {(table_of(table), owner) for table, owner, name, _ in self._faulty if name != DERIVED}
        if ("uploads", NOBODY) in lost:  # every source looks new
            loader.books.expect_repeats()
        if lost & {("roster", NOBODY), ("participants", NOBODY)}:
            self._restore_roster(loader, roster)
        known = [source for source in loader.register.sources if source.has_rows or source.is_untraced]
        feeding = [source for source in known if any(_may_feed(loader, source, *place) for place in lost)]
        at_hand = [source for source in feeding if loader.register.is_at_hand(source)]
        read_again(loader, at_hand)
        read_waiting(loader, [source for source in at_hand if source.format == CONTEXTKIT], lambda: None)
        review(loader)
        for file in self._faulty:
            if file[0] != "uploads" and not self._report(loader, file):
                for source in feeding:
                    if source not in at_hand and _may_feed(loader, source, table_of(file[0]), file[1]):
                        source.reread_because, source.is_excused = "a file of the study was damaged", True

    def report_register(self, loader: Intake) -> None:
        """Call it at the end, since the list of sources comes back only as they are met again."""
        for file in self._faulty:
            if file[0] == "uploads" and not self._report(loader, file):
                loader.costs.append("The rows of the sources that it listed will have no recorded source.")
                self._writer.manifest.untraced = sorted({*self._writer.manifest.untraced, IMPORT})

    def _restore_roster(self, loader: Intake, given: PathLike | None) -> None:
        if file := given or stored_roster_file(loader):
            correct(loader, roster=file)
        elif loader.ownership.has_roster and "roster" not in self._writer.tables:
            path = self._writer.path / part_path("roster", NOBODY, UNDATED)
            raise MdfError(f"{path} is missing or damaged. Give --roster to restore it.")

    def _report(self, loader: Intake, file: Listed) -> bool:
        """Say whether a file's rows came back, and return that. Those that did not are a cost."""
        table, owner, name, _ = file
        short, path = self._rows_before[file] - self._rows(table, owner, name), part_path(table, owner, name)
        if is_whole := short <= 0 or name == DERIVED or table == "ledger":
            loader.note(f"Restored {path}, which was missing or damaged.")
        else:
            loader.costs.append(
                f"{self._writer.path / path} is missing or damaged, and the sources at hand leave {short:,} "
                "of its rows lost. Put it back from a backup if you can."
            )
        return is_whole

    def _rows(self, table: str, owner: str, name: str) -> int:
        """The rows of one month, visible or held."""
        owned = (self._writer.manifest.owners(stored).get(owner, {}) for stored in with_held(table_of(table)))
        return sum(parts[name].rows for parts in owned if name in parts)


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
