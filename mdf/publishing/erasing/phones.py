"""Recording which phones were a withdrawing participant's, and when, so that later data is kept out."""

from functools import partial

import polars as pl

from mdf.loading.participants import withdrawn_phones
from mdf.study.sources import UNNAMED
from mdf.study.storage.manifest import DROPPED_LINES, UNLISTED
from mdf.study.writing.editing import data_tables, traced_batches
from mdf.study.writing.writer import Writer


def remember_phones(writer: Writer, participant: str) -> set[str]:
    """Put their installs and identifiers on record, and return the installs."""
    manifest, time = writer.manifest, pl.col("time").dt.epoch("ms")
    listed, dropped = (writer.stored(name, [participant]).collect() for name in ("roster", DROPPED_LINES))
    # An install that was theirs on a dropped line may since have turned out to be somebody else's.
    is_free = ~pl.col("device").is_in(writer.stored("roster").collect()["device"].implode())
    dropped = dropped.with_columns(pl.when(is_free).then("device"))
    lines = withdrawn_phones.with_epoch_times(pl.concat([listed, dropped]))
    installs = set(lines["device"].drop_nulls())
    if participant.startswith(UNNAMED) and not writer.has_roster:
        installs.add(participant.removeprefix(UNNAMED))
    uses, unlisted = _times_in_use(writer, participant)
    installs |= unlisted
    used = uses.filter(pl.col("device").is_in(installs))
    used = used.group_by("device").agg(pl.min("first"), pl.max("last"))
    record = partial(withdrawn_phones.record_identifiers, manifest, participant)
    # An install that has logged was theirs for as long as it did, whatever dates the roster gave them.
    record(used)
    record(lines, are_times_for_installs=False)
    record(lines.join(used, on="device", how="anti"))
    unused = sorted(installs - set(used["device"]))
    record(pl.DataFrame({"device": unused, "first": None, "last": None}) if unused else used.clear())
    withdrawn_phones.record_roster_dates(manifest, participant, lines)
    columns = [name for name in withdrawn_phones.IDENTIFIERS if name in writer.schema("hardware")]
    for _, _, rows in traced_batches(writer, "hardware", [participant]):
        logged = rows.group_by(columns).agg(first=time.min(), last=time.max()).collect()
        # A phone was theirs for all its roster dates, if it has both, and not just between its hardware logs.
        dated = logged.drop("first", "last").join(
            lines.select("device", "first", "last").drop_nulls(), on="device"
        )
        record(pl.concat([logged, dated]), are_times_for_installs=False)
    return installs


def _times_in_use(writer: Writer, participant: str) -> tuple[pl.DataFrame, set[str]]:
    """The `first` and `last` time of each `device` in each of their tables, and their unlisted installs."""
    time, unlisted = pl.col("time").dt.epoch("ms"), set[str]()
    uses = [pl.DataFrame(schema={"device": pl.String, "first": pl.Int64, "last": pl.Int64})]
    for table in map(writer.schema, data_tables(writer)):
        if table.time_column == "time" and "device" in table and "participant" in table:
            for name, _, rows in traced_batches(writer, table.name, [participant]):
                spans = rows.group_by("device").agg(first=time.min(), last=time.max()).collect().drop_nulls()
                uses.append(spans)
                if name.startswith(UNLISTED):
                    unlisted.update(spans["device"])
    return pl.concat(uses), unlisted
