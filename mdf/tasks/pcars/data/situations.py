"""The context in which an app is opened, from readings strictly before it."""

from collections.abc import Collection
from datetime import timedelta

import polars as pl

from mdf.features.context.columns import COLUMNS, SENSORS
from mdf.features.context.latest import KEYS, with_latest
from mdf.features.context.lookup import ContextLookup, in_given_order, participant_batches, with_label
from mdf.inputs import Input, StudyInput
from mdf.schema.sensors import ACTIVITIES
from mdf.study.clock import Clock
from mdf.study.study import Study

WHEREABOUTS = ("place", "network", "state")
PLACE_METRES = 250
# Sources of context beside `SENSORS`, and their tables.
OWN_SOURCES = {"label": "labels", "place": "location", "network": "wifi_scans"}
# The screen comes on because an app is about to open, and says nothing of which.
SOURCES = {
    name: sensor.table for name, sensor in SENSORS.items() if sensor.table and name != "display"
} | OWN_SOURCES
_STATE = ("label", "activity", "wifi_connected", "plugged", "headset_on")


def sources_of(study: Study) -> list[str]:
    return [name for name, table in SOURCES.items() if table in study.tables]


def situations(
    readings: Study | Input,
    clock: Clock,
    moments: pl.DataFrame,
    sources: Collection[str],
    hindsight: bool = False,
) -> pl.DataFrame:
    """Context columns for sorted `moments`: text for categories, Float32 for readings, and `_local`.

    Labels that mdf inferred know how long a stay went on, so they are left out unless `hindsight` is allowed.
    """
    source = StudyInput(readings) if isinstance(readings, Study) else readings
    moments = moments.select(KEYS)
    local = pl.col("_local")
    rows = moments.with_columns(_local=clock.local(moments))
    rows = rows.with_columns(
        part_of_day=_part_of_day(local),
        day_type=pl.when(local.dt.weekday() > 5).then(pl.lit("weekend")).otherwise(pl.lit("weekday")),
    )
    if sensors := [name for name in sources if name in SENSORS]:
        sensed = ContextLookup.of(source, sensors, strictly_before=True).at(moments).drop(KEYS)
        rows = rows.hstack(_as_categories_and_readings(sensed))
    if own := [name for name in sources if name in OWN_SOURCES]:
        batches = participant_batches(source, [OWN_SOURCES[name] for name in own], moments)
        found = [
            theirs.select("_row", *(_own_context(name, source, people, theirs, hindsight) for name in own))
            for people, theirs in batches
        ]
        rows = rows.hstack(in_given_order(found))
    return rows.drop(KEYS)


def phone_state(columns: Collection[str]) -> pl.Expr:
    """The categories among `columns` that tell most about what someone is doing, as one value."""
    parts = [pl.col(name).fill_null("?") for name in _STATE if name in columns]
    return (pl.concat_str(parts, separator="|") if parts else pl.lit(None, pl.String)).alias("state")


def _part_of_day(local: pl.Expr) -> pl.Expr:
    names = COLUMNS["part_of_day"].categories
    return (local.dt.hour().cast(pl.Int32) * len(names) // 24).replace_strict(dict(enumerate(names)))


def _as_categories_and_readings(sensed: pl.DataFrame) -> pl.DataFrame:
    if activities := [name for name in ACTIVITIES if name in sensed.columns]:
        likeliest = pl.max_horizontal(activities)
        activity = pl.coalesce(pl.when(pl.col(name) == likeliest).then(pl.lit(name)) for name in activities)
        sensed = sensed.with_columns(activity=activity).drop(activities)
    return sensed.with_columns(pl.exclude(pl.Float32).cast(pl.String))


def _own_context(
    name: str, readings: Input, people: list[str], moments: pl.DataFrame, hindsight: bool
) -> pl.Series:
    rows = readings.table(OWN_SOURCES[name], people)
    if name == "label":
        labels = rows if hindsight else rows.filter(~pl.col("inferred").fill_null(False))
        return with_label(moments.select(KEYS), labels.collect())["label"]
    if name == "place":
        # A fixed grid needs no fitting, so it serves a newcomer, and leaves no coordinates in a model.
        north = (pl.col("latitude") * 111_320 / PLACE_METRES).floor()
        east = pl.col("longitude") * 111_320 / PLACE_METRES * (north * PLACE_METRES / 111_320).radians().cos()
        rows = rows.select(*KEYS, place=north.cast(pl.Int64) * 2**20 + east.floor().cast(pl.Int64))
        tolerance = timedelta(hours=1)
    else:
        # A scan that does not say which network is connected leaves the last word on that standing.
        tells = pl.col("connected").is_not_null() | pl.col("bssid").is_null()
        rows = (
            rows.filter(tells).group_by(KEYS).agg(network=pl.col("bssid").filter(pl.col("connected")).min())
        )
        tolerance = SENSORS["wifi"].tolerance
    known = rows.sort(*KEYS, name).collect(engine="in-memory")
    return with_latest(readings, OWN_SOURCES[name], moments.select(KEYS), known, tolerance)[name].cast(
        pl.String
    )
