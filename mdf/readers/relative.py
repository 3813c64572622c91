"""What the readers of contact data sets share: times counted from a study's start, and two-sided records."""

from datetime import datetime

import polars as pl

from mdf.readers.batch import Batch, Origin
from mdf.schema import TABLES, TIME
from mdf.study.clock import instant

EARLIEST_EPOCH = 10**8  # seconds: three years into a study, or 1973


def instants(seconds: pl.Expr, anchor: datetime, zone: str | None) -> pl.Expr:
    """Epoch seconds as they are; smaller counts from midnight at the start of `anchor`, in `zone` or UTC."""
    start = pl.select(instant(pl.lit(anchor), zone or "UTC").dt.epoch("s")).item()
    epoch = pl.when(seconds >= EARLIEST_EPOCH).then(seconds).when(seconds >= 0).then(seconds + start)
    return (epoch * 1000).cast(pl.Int64, strict=False).cast(TIME)


def from_both_sides(rows: pl.DataFrame) -> pl.DataFrame:
    """Each row as its `participant` would have logged it and then as its `other` would, with `incoming`."""
    itself = pl.when(pl.col("participant") == pl.col("other")).then(pl.lit("pairs someone with themselves"))
    rows = rows.with_columns(pl.coalesce("_reason", itself), incoming=False)
    mirrored = rows.with_columns(participant="other", other="participant", incoming=True)
    return pl.concat([rows, mirrored]).sort("_line", maintain_order=True)


def about_people(table: str, rows: pl.DataFrame, origin: Origin) -> Batch:
    """One row per participant, from lines that another table's batch accounts for in the ledger."""
    people = rows.filter(pl.col("_reason").is_null()).unique("participant", keep="first", maintain_order=True)
    # Each is a record of its own, which is kept also if the other person of its line has withdrawn.
    return Batch(TABLES[table], people.drop("_line").with_row_index("_line", 1), [origin], counted=False)


def in_utc(rows: pl.DataFrame, anchor: datetime, origin: Origin) -> Batch:
    """Gives UTC to the people of `rows`, so that local time is the time of day that the source counts."""
    start = pl.lit(anchor).dt.replace_time_zone("UTC").cast(TIME)
    zones = rows.select("participant", "_line", "_reason", start=start, zone=pl.lit("UTC"))
    return about_people("timezones", zones, origin)
