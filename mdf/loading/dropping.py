"""Accounting for the stored rows that a correction takes out, and for whether they could be had again."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from mdf._utils.names import counted
from mdf.loading.gaps import note_gaps
from mdf.loading.intake import Intake
from mdf.loading.ledger import SET_ASIDE
from mdf.loading.ownership import AFTER_LEAVING, BEFORE_ENROLMENT, NOT_IN_ROSTER
from mdf.study.manifest import table_of
from mdf.study.provenance import SOURCE

CAUSES = {
    NOT_IN_ROSTER: "their installs are no longer in the roster",
    BEFORE_ENROLMENT: "they are from before enrolment",
    AFTER_LEAVING: "they are from after the roster's end date",
}


class Dropped:
    """Collects such rows, and then tells the user. Those that no source still holds need their agreement."""

    def __init__(self, loader: Intake) -> None:
        self._loader = loader
        self._sources = loader.register.by_number()
        self._rows: dict[str, Counter[str]] = {reason: Counter() for reason in CAUSES}
        self._lost: dict[str, Counter[str]] = {reason: Counter() for reason in CAUSES}
        self._people: dict[str, set[str]] = {reason: set() for reason in CAUSES}
        self._absent: set[int] = set()

    def add(self, name: str, rows: pl.DataFrame, are_held: bool = False) -> None:
        """Take note of `rows`, each with its `_reason`, which were stored under `name`."""
        loader, table = self._loader, self._loader.writer.schema(name)
        loader.is_correcting = True
        loader.books.relabel(table.name, rows, SET_ASIDE, pl.col("_reason"))
        if not are_held:
            note_gaps(loader.register, loader.writer.sets, loader.ownership, table, rows)
        lost = rows.filter(~loader.writer.sets.any_of(rows, self._can_be_read))
        self._absent |= loader.writer.sets.all_in(lost[SOURCE].unique())
        for counts, some in ((self._rows, rows), (self._lost, lost)):
            for reason, count in some["_reason"].value_counts().rows():
                counts[reason][table_of(name)] += count
        for reason, participant in rows.select("_reason", "participant").unique().drop_nulls().rows():
            self._people[reason].add(participant)

    def report(self) -> None:
        for reason, cause in CAUSES.items():
            if not (rows := self._rows[reason]):
                continue
            whose = some_of(self._people[reason])
            kept_by = " They are held back, and return once it lists them again." * (reason == NOT_IN_ROSTER)
            self._loader.note(f"Removed {by_table(rows)} of {whose}, as {cause}.{kept_by}")
            if lost := self._lost[reason]:
                names = {
                    self._sources[n].name if n in self._sources else "not recorded" for n in self._absent
                }
                self._loader.costs.append(
                    f"This removes {by_table(lost)} of {whose}, as {cause}. They could not be read again, "
                    f"since their sources ({some_of(names)}) cannot be found as they were."
                )

    def _can_be_read(self, number: int) -> bool:
        return number in self._sources and self._loader.register.is_at_hand(self._sources[number])


def by_table(rows: Mapping[str, int]) -> str:
    """Such as "61 rows (battery 60, calls 1)"."""
    tables = ", ".join(f"{table} {count:,}" for table, count in sorted(rows.items()) if count)
    return f"{counted(sum(rows.values()), 'row')} ({tables})"


def some_of(names: set[str] | list[str], most: int = 5) -> str:
    shown = ", ".join(sorted(names)[:most]) + (
        f" and {len(names) - most:,} more" if len(names) > most else ""
    )
    return "".join(letter if letter.isprintable() else "?" for letter in shown)  # names come from outside
