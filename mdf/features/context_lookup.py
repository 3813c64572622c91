"""Finding each sensor's latest reading."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING

import polars as pl

from mdf._utils.errors import MdfError
from mdf.features.context_columns import PLACE, SENSORS, ContextSensor, sensors_named
from mdf.features.context_sources import Frames, Logged
from mdf.features.latest import MILLISECOND, Latest
from mdf.schema import TABLES
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.study.timeline import LANE, number_among, position

if TYPE_CHECKING:
    from mdf.places.model import PlaceModel

KEYS = ["participant", "time"]
FIX = (*KEYS, "latitude", "longitude", "accuracy", "fix_time")
LONGEST_TOLERANCE = timedelta(days=366)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Gives the columns of `sensors` at any moments."""

    logged: Logged
    clock: Clock
    sensors: list[ContextSensor]
    places: "PlaceModel | None"
    strictly_before: bool = False

    @property
    def tables(self) -> set[str]:
        return {sensor.table for sensor in self.sensors if sensor.table}

    def at(self, moments: pl.DataFrame) -> pl.DataFrame:
        """`moments`, sorted, with the context beside them."""
        moments = moments.sort(KEYS)
        people = moments["participant"].unique(maintain_order=True).to_list()
        placed = position(number_among(people), pl.col("time")).alias("at")
        at = moments.select(placed).to_series().to_numpy()
        first, last = int((at % LANE).min(initial=LANE - 1)), int((at % LANE).max(initial=0))
        latest = Latest(self.logged, people, at, self.strictly_before)

        def recent(sensor: ContextSensor) -> pl.LazyFrame:
            if sensor.table is None:
                return pl.LazyFrame({"local": self.clock.local(moments)}).select(_values(sensor))
            reach = max(sensor.tolerance // MILLISECOND, latest.reach(sensor.table) * sensor.by_style)
            logged = replace(self.logged, first=max(first - reach, 0), last=last)
            rows = logged.read(sensor.table, TABLES[sensor.table].names, people).with_columns(placed)
            if sensor.name == PLACE.name:
                return rows.select("at", *FIX)
            if TABLES[sensor.table].item:
                return rows.group_by("at", "device", maintain_order=True).agg(_values(sensor)).drop("device")
            return rows.select("at", *_values(sensor))

        for sensor, rows in zip(self.sensors, pl.collect_all(map(recent, self.sensors)), strict=True):
            moments = moments.hstack(self._latest(sensor, rows, latest) if sensor.table else rows)
        return moments

    def _latest(self, sensor: ContextSensor, rows: pl.DataFrame, latest: Latest) -> pl.DataFrame:
        """For each moment, the last of a sensor's `rows` that it may see."""

        def seen(rows: pl.DataFrame) -> pl.Series:
            return latest.rows(sensor.table or "", rows["at"].to_numpy(), sensor.tolerance, sensor.by_style)

        rows = rows if rows["at"].is_sorted() else rows.sort("at")
        if sensor.name == PLACE.name and self.places:  # only the fixes that are seen need a place
            rows = rows.filter(pl.col("at").is_in(rows["at"].gather(seen(rows).drop_nulls()).implode()))
            rows = rows.select("at").hstack(self.places.assign(rows).select(_values(sensor)))
        times = rows["at"].to_numpy()
        if (times[1:] == times[:-1]).any():  # values settle ties, so that the order of rows never matters
            rows = rows.sort(rows.columns)
        if not any(rows[names[0]].has_nulls() for names in sensor.parts):
            return rows.drop("at")[seen(rows)]
        parts = (rows.select("at", *names).drop_nulls(names[0]) for names in sensor.parts)
        return pl.DataFrame([column for part in parts for column in part.drop("at")[seen(part)]])


def _values(sensor: ContextSensor) -> list[pl.Expr]:
    return [column.value.cast(column.dtype).alias(column.name) for column in sensor.columns]


def chosen(
    readings: Study | Frames,
    names: Collection[str] | None,
    tolerances: Mapping[str, timedelta] | None,
    places: "PlaceModel | None",
) -> list[ContextSensor]:
    """The sensors of these `names`, or else those that the readings have, with their tolerances."""
    tolerances = tolerances or {}
    sensors_named(tolerances)
    for name, tolerance in tolerances.items():
        if not isinstance(tolerance, timedelta) or not timedelta() <= tolerance <= LONGEST_TOLERANCE:
            raise MdfError(f"The tolerance of {name!r} is a timedelta of up to a year, not {tolerance!r}.")
    if names is None:
        names = [name for name, sensor in SENSORS.items() if sensor.table in (None, *readings.tables)]
        names += [PLACE.name] if places else []
    sensors = sensors_named(names)
    if PLACE in sensors and not places:
        raise MdfError(
            "The sensor 'place' needs places=PlaceModel.fit(study, before=...). Give it, or drop it."
        )
    return [
        replace(sensor, tolerance=tolerances[sensor.name], by_style=False)
        if sensor.name in tolerances
        else sensor
        for sensor in sensors
    ]
