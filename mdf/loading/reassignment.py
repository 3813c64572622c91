"""Moving stored rows to whoever the roster now says they belong to."""

from collections import Counter

import polars as pl

from mdf.loading.dropping import Dropped, by_table
from mdf.loading.intake import Intake
from mdf.loading.ledger import KEPT
from mdf.loading.ownership import NOT_IN_ROSTER, Ownership
from mdf.loading.renaming import note_earlier_codes
from mdf.schema import Table
from mdf.study.editing import People, add_distinct, data_tables, pieces_of
from mdf.study.manifest import UNLISTED
from mdf.study.sources import UNNAMED

MOST_NAMED = 10


def reassign(loader: Intake, before: Ownership, devices: set[str] | None) -> None:
    """Assign the rows of these installs (None: all) afresh, now that the roster is no longer as `before`."""
    writer = loader.writer
    people = None
    if devices is not None:
        unlisted = {owner for name, owner, _, _ in writer.manifest.files() if name.startswith(UNLISTED)}
        people = unlisted.union(*map(before.holders, devices), (UNNAMED + device for device in devices))
    mover = _Mover(loader, before, devices)
    for table in map(writer.schema, data_tables(writer)):
        if "device" in table and "participant" in table:
            for name, owners, rows in pieces_of(writer, table.name, people):
                mover.move(table, name, owners, rows)
    mover.report()
    first_owner = pl.col("device").map_batches(loader.ownership.first_owner, pl.String)
    is_misfiled = pl.col("device").is_not_null() & pl.col("participant").ne_missing(first_owner)
    loader.books.record()
    loader.books.edit(is_misfiled, lambda entries: entries.with_columns(participant=first_owner))


class _Mover:
    def __init__(self, loader: Intake, before: Ownership, devices: set[str] | None) -> None:
        self._loader, self._before, self._devices = loader, before, devices
        self._sources = loader.register.by_number()
        self._dropped = Dropped(loader)
        self._moved: dict[tuple[str, str], Counter[str]] = {}
        self._returned: Counter[str] = Counter()

    def move(self, table: Table, name: str, owners: People, stored: pl.LazyFrame) -> None:
        loader, writer, is_unlisted = self._loader, self._loader.writer, name.startswith(UNLISTED)
        # Whether anything moves shows in three columns, so most rows are never read whole.
        keys = stored.select("participant", "device", *filter(None, [table.time_column])).collect()
        now = _assigned(loader.ownership, table, keys)
        if is_unlisted:
            is_due = now["_reason"].ne_missing(NOT_IN_ROSTER)
        else:
            is_due = now["_reason"].is_not_null() | now["participant"].ne_missing(keys["participant"])
        is_due &= (
            keys["device"].is_not_null() if self._devices is None else keys["device"].is_in(self._devices)
        )
        if not (is_due := is_due.fill_null(False)).any():
            return
        rows = stored.collect()
        due = rows.filter(is_due)
        # A row with no recorded source follows the roster if it has done so until now.
        has_followed = is_unlisted | _assigned(self._before, table, due)["participant"].eq_missing(
            due["participant"]
        )
        is_free = writer.sets.any_of(due, self._sources.__contains__) | has_followed
        theirs = writer.sets.given_by(due.filter(is_free), self._follows_roster)
        if theirs.is_empty():
            return
        by_code = writer.sets.given_by(due.filter(is_free), lambda number: not self._follows_roster(number))
        writer.replace(name, pl.concat([rows.filter(~is_due), due.filter(~is_free), by_code]), owners)
        self._place(
            table, name, _assigned(loader.ownership, table, theirs.with_columns(_former="participant"))
        )

    def _place(self, table: Table, name: str, rows: pl.DataFrame) -> None:
        loader, reason, is_unlisted = self._loader, pl.col("_reason"), name.startswith(UNLISTED)
        loader.is_correcting = True
        admitted = rows.filter(reason.is_null())
        add_distinct(loader.writer, table.name if is_unlisted else name, admitted)
        for former, present, count in admitted.group_by("_former", "participant").len().rows():
            if former != present:
                self._moved.setdefault((former, present), Counter())[table.name] += count
        if is_unlisted:
            self._returned[table.name] += admitted.height
            loader.books.relabel(table.name, admitted, KEPT)
        # Held under their last owner, so that a withdrawal finds them.
        unlisted = rows.filter(reason == NOT_IN_ROSTER).with_columns(participant="_former")
        add_distinct(loader.writer, UNLISTED + table.name, unlisted)
        self._dropped.add(name, unlisted, are_held=True)
        self._dropped.add(name, rows.filter(reason != NOT_IN_ROSTER))

    def _follows_roster(self, number: int) -> bool:
        return number not in self._sources or not self._sources[number].has_codes

    def report(self) -> None:
        loader, manifest = self._loader, self._loader.writer.manifest
        for (former, present), rows in sorted(self._moved.items())[:MOST_NAMED]:
            loader.note(f"Moved {by_table(rows)} from {former!r} to {present!r}, as the roster now says.")
        if rest := [rows for _, rows in sorted(self._moved.items())[MOST_NAMED:]]:
            loader.note(f"Moved {by_table(sum(rest, Counter[str]()))} between other participants likewise.")
        if +self._returned:
            loader.note(f"Restored {by_table(self._returned)} whose installs are in the roster again.")
        self._dropped.report()
        note_earlier_codes(manifest, list(self._moved))


def _assigned(ownership: Ownership, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with the participant that a roster gives them, and with a `_reason` if it sets them aside."""
    owned = rows.with_columns(ownership.first_owner(rows["device"]), _reason=pl.lit(None, pl.String))
    return ownership.assign(owned, table.time_column)
