"""Moving stored rows to whoever the roster now says they belong to."""

from collections import Counter

import polars as pl

from mdf.loading.corrections.dropped_rows import DroppedRows
from mdf.loading.corrections.renaming import note_earlier_codes
from mdf.loading.loader import Loader
from mdf.loading.participants.ownership import NOT_IN_ROSTER, Ownership
from mdf.loading.sources.ledger import KEPT
from mdf.loading.summary import describe_rows
from mdf.schema import Table
from mdf.study.sources import UNNAMED
from mdf.study.storage.manifest import UNLISTED
from mdf.study.writing.editing import People, add_distinct, data_tables, traced_batches

MAX_NOTES = 10


def reassign(loader: Loader, before: Ownership, devices: set[str] | None) -> None:
    """Assign the rows of these installs afresh, now that the roster differs from `before`.

    With None for `devices`, the rows of all installs are checked.
    """
    writer = loader.writer
    people = None
    if devices is not None:
        people = writer.unlisted_participants().union(
            *map(before.holders, devices), (UNNAMED + device for device in devices)
        )
    mover = _Mover(loader, before, devices)
    for table in map(writer.schema, data_tables(writer)):
        if "device" in table and "participant" in table:
            for name, owners, rows in traced_batches(writer, table.name, people):
                mover.move(table, name, owners, rows)
    mover.report()
    first_owner = pl.col("device").map_batches(loader.ownership.first_owner, pl.String)
    is_misfiled = pl.col("device").is_not_null() & pl.col("participant").ne_missing(first_owner)
    loader.ledger.flush()
    loader.ledger.edit(is_misfiled, lambda entries: entries.with_columns(participant=first_owner))


class _Mover:
    """Moves rows between participants, and counts them for one report."""

    def __init__(self, loader: Loader, before: Ownership, devices: set[str] | None) -> None:
        self._loader, self._before, self._devices = loader, before, devices
        self._sources = loader.catalog.by_number()
        self._dropped = DroppedRows(loader)
        self._moved: dict[tuple[str, str], Counter[str]] = {}
        self._returned: Counter[str] = Counter()

    def move(self, table: Table, name: str, owners: People, stored: pl.LazyFrame) -> None:
        """Take out the `stored` rows whose owner has changed, and place them anew."""
        loader, writer, is_unlisted = self._loader, self._loader.writer, name.startswith(UNLISTED)
        # Whether anything moves shows in three columns, so most rows are never read whole.
        keys = stored.select("participant", "device", *filter(None, [table.time_column])).collect()
        assigned = _assigned(loader.ownership, table, keys)
        if is_unlisted:
            is_affected = assigned["_reason"].ne_missing(NOT_IN_ROSTER)
        else:
            is_affected = assigned["_reason"].is_not_null() | assigned["participant"].ne_missing(
                keys["participant"]
            )
        is_affected &= (
            keys["device"].is_not_null() if self._devices is None else keys["device"].is_in(self._devices)
        )
        if not (is_affected := is_affected.fill_null(False)).any():
            return
        rows = stored.collect()
        affected = rows.filter(is_affected)
        # A row with no recorded source follows the roster if it has done so until now.
        has_followed = is_unlisted | _assigned(self._before, table, affected)["participant"].eq_missing(
            affected["participant"]
        )
        may_move = writer.sets.any_of(affected, self._sources.__contains__) | has_followed
        moving = writer.sets.given_by(affected.filter(may_move), self._follows_roster)
        if moving.is_empty():
            return
        staying = writer.sets.given_by(
            affected.filter(may_move), lambda number: not self._follows_roster(number)
        )
        writer.replace(
            name, pl.concat([rows.filter(~is_affected), affected.filter(~may_move), staying]), owners
        )
        self._place(
            table, name, _assigned(loader.ownership, table, moving.with_columns(_former="participant"))
        )

    def _place(self, table: Table, name: str, rows: pl.DataFrame) -> None:
        """Store, hold or drop rows, by their new `participant` and `_reason`. `_former` had them before."""
        loader, reason, is_unlisted = self._loader, pl.col("_reason"), name.startswith(UNLISTED)
        loader.is_correcting = True
        owned = rows.filter(reason.is_null())
        add_distinct(loader.writer, table.name if is_unlisted else name, owned)
        for former, present, count in owned.group_by("_former", "participant").len().rows():
            if former != present:
                self._moved.setdefault((former, present), Counter())[table.name] += count
        if is_unlisted:
            self._returned[table.name] += owned.height
            loader.ledger.relabel(table.name, owned, KEPT)
        # Held under their last owner, so that a withdrawal finds them.
        unlisted = rows.filter(reason == NOT_IN_ROSTER).with_columns(participant="_former")
        add_distinct(loader.writer, UNLISTED + table.name, unlisted)
        self._dropped.add(name, unlisted, are_held=True)
        self._dropped.add(name, rows.filter(reason != NOT_IN_ROSTER))

    def _follows_roster(self, number: int) -> bool:
        """Whether a source's rows got their participant from the roster, and not from a column of codes."""
        return number not in self._sources or not self._sources[number].has_codes

    def report(self) -> None:
        loader, manifest = self._loader, self._loader.writer.manifest
        for (former, present), rows in sorted(self._moved.items())[:MAX_NOTES]:
            loader.note(
                f"Moved {describe_rows(rows)} from {former!r} to {present!r}, as the roster now says."
            )
        if rest := [rows for _, rows in sorted(self._moved.items())[MAX_NOTES:]]:
            loader.note(
                f"Moved {describe_rows(sum(rest, Counter[str]()))} between other participants likewise."
            )
        if self._returned.total():
            loader.note(f"Restored {describe_rows(self._returned)} whose installs are in the roster again.")
        self._dropped.report()
        note_earlier_codes(manifest, list(self._moved))


def _assigned(ownership: Ownership, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with the participant that a roster gives them, and with a `_reason` if it sets them aside."""
    owned = rows.with_columns(ownership.first_owner(rows["device"]), _reason=pl.lit(None, pl.String))
    return ownership.assign(owned, table.time_column)
