"""True dates outside the time columns. One of them beside a shifted time gives the whole shift away."""

from datetime import UTC, datetime, timedelta

import polars as pl

from mdf.schema import TABLES, Column, Privacy, Table
from mdf.study.study import Study

MARGIN = timedelta(days=366)


def time_span(study: Study) -> tuple[int, int] | None:
    """The first and last time of any row, in epoch milliseconds."""
    parts = (
        part for owners in study.manifest.parts.values() for own in owners.values() for part in own.values()
    )
    times = [time for part in parts for time in (part.first, part.last) if time is not None]
    return (min(times), max(times)) if times else None


def dated_columns(study: Study, table: Table) -> list[Column]:
    """An own table's measures whose numbers all spell times near the study's: epoch s or ms, or yyyymmdd."""
    numbers = [c for c in table.columns if c.privacy is Privacy.MEASURE and c.kind in ("int", "float")]
    if table.name in TABLES or not numbers or not (span := time_span(study)):
        return []
    first, last = (datetime.fromtimestamp(time / 1000, UTC) for time in span)
    first, last = first - MARGIN, last + MARGIN
    ranges = [
        (first.timestamp(), last.timestamp()),
        (first.timestamp() * 1000, last.timestamp() * 1000),
        (int(f"{first:%Y%m%d}"), int(f"{last:%Y%m%d}")),
    ]

    def is_dated(name: str) -> pl.Expr:
        within = (pl.col(name).is_between(low, high).all() for low, high in ranges)
        return (pl.any_horizontal(within) & (pl.col(name).count() > 0)).alias(name)

    found = study.table(table.name).select(is_dated(c.name) for c in numbers).collect(engine="streaming")
    return [column for column in numbers if found[column.name].item()]
