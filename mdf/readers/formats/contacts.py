"""What the readers of contact data sets share: times counted from a study's start, and two-sided records."""

from datetime import datetime

import polars as pl

from mdf.readers.batch import Batch, Origin
from mdf.schema import TABLES, TIME
from mdf.study.clock import instant

MIN_EPOCH_SECONDS = 10**8  # seconds: three years into a study, or 1973


def relative_instants(seconds: pl.Expr, time_origin: datetime, zone: str | None) -> pl.Expr:
    """Instants from seconds. Large counts are epoch times, and small ones count from `time_origin`.

    That is a midnight in `zone` or, with none, in UTC.
    """
    start = pl.select(instant(pl.lit(time_origin), zone or "UTC").dt.epoch("s")).item()
    epoch = pl.when(seconds >= MIN_EPOCH_SECONDS).then(seconds).when(seconds >= 0).then(seconds + start)
    return (epoch * 1000).cast(pl.Int64, strict=False).cast(TIME)


def from_both_sides(rows: pl.DataFrame) -> pl.DataFrame:
    """Each row as its `participant` would have logged it and then as its `other` would, with `incoming`."""
    itself = pl.when(pl.col("participant") == pl.col("other")).then(pl.lit("pairs someone with themselves"))
    rows = rows.with_columns(pl.coalesce("_reason", itself), incoming=False)
    mirrored = rows.with_columns(participant="other", other="participant", incoming=True)
    return pl.concat([rows, mirrored]).sort("_line", maintain_order=True)


def participant_batch(table: str, rows: pl.DataFrame, origin: Origin) -> Batch:
    """A batch with one row per participant, from lines that another batch enters in the ledger."""
    people = rows.filter(pl.col("_reason").is_null()).unique("participant", keep="first", maintain_order=True)
    # Each is a record of its own, which is kept also if the other person of its line has withdrawn.
    return Batch(TABLES[table], people.drop("_line").with_row_index("_line", 1), [origin], counted=False)


def utc_zone_batch(rows: pl.DataFrame, time_origin: datetime, origin: Origin) -> Batch:
    """A batch that gives the zone UTC to the people of `rows`.

    In a study with no zone, this makes their local time the time of day that the source counts.
    """
    start = pl.lit(time_origin).dt.replace_time_zone("UTC").cast(TIME)
    zones = rows.select("participant", "_line", "_reason", start=start, zone=pl.lit("UTC"))
    return participant_batch("timezones", zones, origin)
