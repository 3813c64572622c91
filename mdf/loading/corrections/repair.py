"""Restoring a study's missing and damaged files from its sources."""

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError
from mdf.loading.corrections.settings import apply_settings, unchanged_roster_file
from mdf.loading.loader import Loader
from mdf.loading.quality.held_rows import update_held_rows
from mdf.loading.reconcile import read_again
from mdf.loading.sources.ledger import totals
from mdf.loading.uploads import load_waiting_uploads
from mdf.readers.csv.cells import FileOrFrame
from mdf.study.integrity import Listed, faulty_files
from mdf.study.sources import IMPORT, Source
from mdf.study.storage.manifest import DERIVED, MANIFEST, NOBODY, part_path, table_of, with_held
from mdf.study.storage.parts import UNDATED
from mdf.study.writing.writer import Writer

CHECKED_WHOLE_BYTES = 256 * 2**20  # in a larger study, a nightly run reads only the files that look changed


class Repair:
    """Removes a study's faulty files, reads their sources again, and reports what came back."""

    def __init__(self, writer: Writer, checks_every_file: bool) -> None:
        self._writer = writer
        self._faulty = faulty_files(writer.path, _suspects(writer, checks_every_file))
        self._rows_before = {file: self._rows(*file[:3]) for file in self._faulty}
        for table, owner, name, _ in self._faulty:
            writer.remove_damaged_part(table, owner, name)
        if any(table == "ledger" for table, _, _, _ in self._faulty):
            writer.manifest.lines = totals(writer.stored("ledger"))

    def restore(self, loader: Loader, roster: "FileOrFrame | None") -> None:
        """Call this before anything else is read or corrected, which would hide how many rows came back."""
        if not self._faulty:
            return
        loader.is_correcting = True
        lost = {(table_of(table), owner) for table, owner, name, _ in self._faulty if name != DERIVED}
        if ("uploads", NOBODY) in lost:  # every source looks new
            loader.ledger.expect_rereading_of_all()
        if lost & {("roster", NOBODY), ("participants", NOBODY)}:
            self._restore_roster(loader, roster)
        known = [source for source in loader.catalog.sources if source.has_rows or source.is_untraced]
        feeding = [source for source in known if any(_may_feed(loader, source, *place) for place in lost)]
        available = [source for source in feeding if loader.catalog.is_available(source)]
        read_again(loader, available)
        load_waiting_uploads(loader, [source for source in available if source.is_upload], lambda: None)
        update_held_rows(loader)
        for file in self._faulty:
            if file[0] != "uploads" and not self._report(loader, file):
                for source in feeding:
                    if source not in available and _may_feed(loader, source, table_of(file[0]), file[1]):
                        source.reread_because, source.is_excused = "a file of the study was damaged", True

    def report_catalog(self, loader: Loader) -> None:
        """Call this at the end, since a lost catalog comes back only as its sources are found again."""
        for file in self._faulty:
            if file[0] == "uploads" and not self._report(loader, file):
                loader.to_confirm.append(
                    "The rows of the sources that it listed will have no recorded source."
                )
                self._writer.manifest.untraced = sorted({*self._writer.manifest.untraced, IMPORT})

    def _restore_roster(self, loader: Loader, given: "FileOrFrame | None") -> None:
        if file := given or unchanged_roster_file(loader):
            apply_settings(loader, roster=file)
        elif loader.ownership.has_roster and "roster" not in self._writer.tables:
            path = self._writer.path / part_path("roster", NOBODY, UNDATED)
            raise MdfError(
                f"{path} is missing or damaged. Give {spelt('--roster', 'roster=')} to restore it."
            )

    def _report(self, loader: Loader, file: Listed) -> bool:
        """Report and return whether all of a file's rows came back. The user has to confirm a loss."""
        table, owner, name, _ = file
        lost_rows, path = (
            self._rows_before[file] - self._rows(table, owner, name),
            part_path(table, owner, name),
        )
        if is_restored := lost_rows <= 0 or name == DERIVED or table == "ledger":
            loader.note(f"Restored {path}, which was missing or damaged.")
        else:
            loader.to_confirm.append(
                f"{self._writer.path / path} is missing or damaged, and the sources at hand leave "
                f"{lost_rows:,} of its rows lost. Put it back from a backup if you can."
            )
        return is_restored

    def _rows(self, table: str, owner: str, name: str) -> int:
        """The rows of one month, visible or held."""
        owned = (self._writer.manifest.owners(stored).get(owner, {}) for stored in with_held(table_of(table)))
        return sum(parts[name].rows for parts in owned if name in parts)


def _suspects(writer: Writer, checks_every_file: bool) -> list[Listed]:
    """The files to check: all of a small study's, or else those that changed since the last commit."""
    files = writer.committed_files()
    if checks_every_file or not files:
        return files
    last_commit, total, suspects = (writer.path / MANIFEST).stat().st_ctime_ns, 0, []
    for file in files:
        path = writer.path / part_path(*file[:3])
        status = path.stat() if path.exists() else None
        total += status.st_size if status else 0
        if status is None or max(status.st_ctime_ns, status.st_mtime_ns) > last_commit:
            suspects.append(file)
    return files if total <= CHECKED_WHOLE_BYTES else suspects


def _may_feed(loader: Loader, source: Source, table: str, owner: str) -> bool:
    """Whether a source may have given rows to this participant's files of a table."""
    if source.is_upload:
        holders = loader.ownership.holders(source.device or "")
        return "device" in loader.writer.schema(table) and table != "roster" and owner in holders
    return table in source.tables or (table == "ledger" and owner == NOBODY)
