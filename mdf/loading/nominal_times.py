"""Giving a zone to a study whose times were counted from a nominal midnight in UTC, for want of one."""

from datetime import UTC

import polars as pl

from mdf.study.clock import instant
from mdf.study.writer import Writer

TABLES = ("contacts", "bluetooth_scans", "calls", "sms")


def adopt_zone(writer: Writer, zone: str) -> None:
    """Store those times as if `zone` had been given from the start, and drop the UTC that stood in for it."""
    if not writer.manifest.listed("timezones", derived=False):
        return
    from mdf.readers import copenhagen, sociopatterns

    zones = writer.stored("timezones", derived=False).collect()
    for anchor in (sociopatterns.ANCHOR, copenhagen.ANCHOR):
        midnight = anchor.replace(tzinfo=UTC)
        stands_in = (pl.col("zone") == "UTC") & (pl.col("start") == midnight)
        if not (people := zones.filter(stands_in)["participant"].to_list()):
            continue
        offset = pl.select(instant(pl.lit(anchor), zone)).item() - midnight
        # Those sources name no install, so a row that has one came from elsewhere, with a true time.
        moved = pl.when(pl.col("device").is_null()).then(pl.col("time") + offset).otherwise("time")
        for table in TABLES:
            for batch in writer.batches(table):
                if theirs := sorted(set(batch) & set(people)):
                    rows = writer.stored(table, theirs, derived=False).with_columns(time=moved)
                    writer.replace(table, rows.collect(), theirs)
        zones = zones.filter(~stands_in)
        writer.replace("timezones", zones)
