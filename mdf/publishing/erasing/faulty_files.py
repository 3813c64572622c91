"""Withdrawing from a study with missing, damaged or stray files, which cannot be searched."""

from mdf.privacy.withdrawn import naming_columns
from mdf.study.integrity import faulty_files, stray_files
from mdf.study.storage.manifest import DERIVED, NOBODY, part_path, table_of
from mdf.study.writing.writer import Writer


class FaultyFiles:
    """Keeps the faulty files out of the withdrawal's way, and deletes those that may hold the person."""

    def __init__(self, writer: Writer, participant: str) -> None:
        self._writer, self._participant = writer, participant
        self._stray = stray_files(writer.path, writer.manifest)
        self._faulty = faulty_files(writer.path, writer.committed_files())
        self._tables = {table.split("/")[0] for table, _, _, _ in writer.manifest.files()}
        for table, owner, name, _ in self._faulty:
            writer.remove_damaged_part(table, owner, name)

    def remove_what_may_name_them(self) -> list[str]:
        """Delete the stray and damaged files that could hold the person, and return notes for the user."""
        notes = []
        for relative in self._stray:
            if "/" in relative and relative.split("/")[0] in self._tables:  # such as a copy of a table's file
                self._writer.remove_stray(relative)
                notes.append(f"The stray file {relative} is deleted.")
            else:
                notes.append(f"{relative} is not mdf's, and was not searched.")
        for table, owner, name, _ in self._faulty:
            relative = part_path(table, owner, name)
            if owner == self._participant or table_of(table) == "roster":
                if table_of(table) in ("hardware", "roster"):
                    notes.append(
                        f"{relative} is damaged, so their phone may not be recognised in other people's "
                        "rows. List its addresses and number under their code in the roster, and run `mdf "
                        "ingest`."
                    )
            elif name != DERIVED and self._may_name_them(table, owner):
                notes.append(
                    f"{relative} is damaged and may name them, so it is deleted. `mdf ingest` restores it."
                )
        return notes

    def list_the_rest(self) -> None:
        """List other people's faulty files again, so that `mdf check` and `mdf ingest` still find them."""
        writer = self._writer
        for table, owner, name, part in self._faulty:
            is_rewritten = name in writer.parts_of(table, owner)
            if owner != self._participant and name != DERIVED and not is_rewritten:
                writer.list_part(table, owner, name, part)
                if not self._may_name_them(table, owner):
                    writer.keep_file(part_path(table, owner, name))

    def _may_name_them(self, table: str, owner: str) -> bool:
        others = set(naming_columns(self._writer.schema(table))) - {"participant", "device"}
        return bool(others) or owner == NOBODY
