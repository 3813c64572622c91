"""Reporting the stored rows that a correction removes, and whether they could be loaded again."""

from collections import Counter

import polars as pl

from mdf.loading.loader import Loader
from mdf.loading.participants.ownership import AFTER_LEAVING, BEFORE_ENROLMENT, NOT_IN_ROSTER
from mdf.loading.sources.excluded_spans import record_excluded_spans
from mdf.loading.sources.ledger import SET_ASIDE
from mdf.loading.summary import describe_names, describe_rows
from mdf.study.provenance import SOURCE
from mdf.study.storage.manifest import table_of

CAUSES = {
    NOT_IN_ROSTER: "their installs are no longer in the roster",
    BEFORE_ENROLMENT: "they are from before enrolment",
    AFTER_LEAVING: "they are from after the roster's end date",
}


class DroppedRows:
    """Collects removed rows for one report. The user has to confirm those whose sources are gone."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._sources = loader.catalog.by_number()
        self._rows: dict[str, Counter[str]] = {reason: Counter() for reason in CAUSES}
        self._lost: dict[str, Counter[str]] = {reason: Counter() for reason in CAUSES}
        self._people: dict[str, set[str]] = {reason: set() for reason in CAUSES}
        self._missing_sources: set[int] = set()

    def add(self, name: str, rows: pl.DataFrame, are_held: bool = False) -> None:
        """Count `rows` that were stored under `name`, and update the ledger. Each has a `_reason`."""
        loader, table = self._loader, self._loader.writer.schema(name)
        loader.is_correcting = True
        loader.ledger.relabel(table.name, rows, SET_ASIDE, pl.col("_reason"))
        if not are_held:
            record_excluded_spans(loader.catalog, loader.writer.sets, loader.ownership, table, rows)
        lost = rows.filter(~loader.writer.sets.any_of(rows, self._can_be_read))
        self._missing_sources |= loader.writer.sets.all_in(lost[SOURCE].unique())
        for counts, subset in ((self._rows, rows), (self._lost, lost)):
            for reason, count in subset["_reason"].value_counts().rows():
                counts[reason][table_of(name)] += count
        for reason, participant in rows.select("_reason", "participant").unique().drop_nulls().rows():
            self._people[reason].add(participant)

    def report(self) -> None:
        for reason, cause in CAUSES.items():
            if not (rows := self._rows[reason]):
                continue
            whose = describe_names(self._people[reason])
            note = f"Removed {describe_rows(rows)} of {whose}, as {cause}."
            if reason == NOT_IN_ROSTER:
                note += " They are held back, and return once it lists them again."
            self._loader.note(note)
            if lost := self._lost[reason]:
                names = {
                    self._sources[number].name if number in self._sources else "not recorded"
                    for number in self._missing_sources
                }
                self._loader.to_confirm.append(
                    f"This removes {describe_rows(lost)} of {whose}, as {cause}. They could not be read "
                    f"again, since their sources ({describe_names(names)}) cannot be found as they were."
                )

    def _can_be_read(self, number: int) -> bool:
        return number in self._sources and self._loader.catalog.is_available(self._sources[number])
