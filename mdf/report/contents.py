"""What is in a study: the counts behind the plots of contexts, apps and online activity."""

import polars as pl

from mdf._utils.errors import MdfError
from mdf.features.app_categories import categorise
from mdf.features.context import context_batches
from mdf.features.context_labels import with_label
from mdf.schema.places import LABELS
from mdf.study.clock import Clock
from mdf.study.study import Study

MOST_LABELS = 8
UNKNOWN = "unknown"


class NothingToShow(MdfError):
    """The study lacks what a plot needs. The message says how to add it."""


def has_rows(study: Study, table: str) -> bool:
    study.table(table, [])  # brings a derived table up to date
    return table in study.tables


def require(study: Study, table: str, what: str) -> None:
    if not has_rows(study, table):
        raise NothingToShow(f"The study has no {what}. Ingest some, or add them with `mdf import {table}`.")


def minute_counts(study: Study, timezone: str | None) -> pl.DataFrame:
    """Sensing `minutes` by `label`, `weekend`, `hour`, `part_of_day`, `display_state` and `ringer_mode`."""
    keys = [pl.col("label", "part_of_day", "display_state", "ringer_mode").cast(pl.String), pl.col("weekend")]
    pieces = context_batches(study, sensors=["time", "display", "audio"], timezone=timezone)
    counts = pl.concat(p.group_by(*keys, pl.col("hour").cast(pl.Int8)).len("minutes") for p in pieces)
    return counts.with_columns(pl.col("minutes").cast(pl.Int64))


def app_counts(study: Study, clock: Clock) -> pl.DataFrame:
    """App `uses` by `category`, `is_system`, `label` and the quarter of the day (0 to 3)."""
    pieces = []
    for people in study.batches("app_events"):
        events = study.table("app_events", people).select("participant", "time", "app").collect()
        events = with_label(events, study.table("labels", people).collect())
        events = events.with_columns(quarter=clock.local(events).dt.hour() // 6)
        pieces.append(events.group_by("app", "label", "quarter").len("uses"))
    counts = pl.concat(pieces)
    return (
        counts.join(categorise(counts["app"], study), on="app")
        .group_by(pl.col("category").fill_null(UNKNOWN), "is_system", "label", "quarter")
        .agg(pl.col("uses").cast(pl.Int64).sum())
    )


def commonest(counts: pl.DataFrame, name: str, weight: str, most: int) -> tuple[pl.DataFrame, list[str]]:
    """`counts` with all but the `most` commonest values of `name` called `other`, and those in order."""
    counts = counts.drop_nulls(name)
    totals = counts.group_by(name).agg(pl.sum(weight)).sort(weight, name, descending=[True, False])
    kept = [value for value in totals[name] if value != "other"][:most]
    merged = counts.with_columns(
        pl.when(pl.col(name).is_in(kept)).then(name).otherwise(pl.lit("other")).alias(name)
    )
    return merged, kept + ["other"] * (len(kept) < totals.height)


def by_label(counts: pl.DataFrame, weight: str) -> tuple[pl.DataFrame, list[str]]:
    """`counts` with rare labels merged, and the labels with the usual ones first."""
    merged, labels = commonest(counts, "label", weight, MOST_LABELS)
    return merged, sorted(labels, key=lambda label: LABELS.index(label) if label in LABELS else len(LABELS))


def per_person(study: Study, table: str, kind: str) -> pl.DataFrame:
    """`participant, kind, count` of an online table."""
    rows = study.table(table).group_by("participant", kind=pl.col(kind).fill_null(UNKNOWN))
    return rows.len("count").collect()


def losses(study: Study) -> pl.DataFrame:
    """What ingest set aside, by `table` and `reason`: its `lines`, and the `files` that it came from."""
    return (
        study.table("ledger")
        .filter(outcome="set_aside")
        .group_by("table", "reason")
        .agg(pl.sum("lines"), files=pl.col("archive").n_unique())
        .sort("lines", "files", "reason", "table", descending=[True, True, False, False])
        .collect()
    )
