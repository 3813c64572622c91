"""Finding each sensor's latest reading."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mdf.errors import MdfError
from mdf.features.context_columns import PLACE, SENSORS, ContextSensor, sensors_named
from mdf.features.context_sources import Frames
from mdf.schema import TABLES
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.study.timeline import LANE, Integers, instant_of, number_among, position

if TYPE_CHECKING:
    from mdf.places.model import PlaceModel

KEYS = ["participant", "time"]
FIX = (*KEYS, "latitude", "longitude", "accuracy", "fix_time")
MILLISECOND = timedelta(milliseconds=1)
LONGEST_TOLERANCE = timedelta(days=366)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Gives the columns of `sensors` at any moments."""

    readings: Study | Frames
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

        def recent(sensor: ContextSensor) -> pl.LazyFrame:
            if sensor.table is None:
                return pl.LazyFrame({"local": self.clock.local(moments)}).select(_values(sensor))
            since = max(first - sensor.tolerance // MILLISECOND, 0)
            is_recent = pl.col("time").is_between(instant_of(pl.lit(since)), instant_of(pl.lit(last)))
            rows = self.readings.between(sensor.table, people, since, last)
            rows = rows.filter(is_recent).with_columns(placed)
            if sensor.name == PLACE.name:
                return rows.select("at", *FIX)
            if TABLES[sensor.table].item:
                return rows.group_by("at", "device", maintain_order=True).agg(_values(sensor)).drop("device")
            return rows.select("at", *_values(sensor))

        for sensor, rows in zip(self.sensors, pl.collect_all(map(recent, self.sensors)), strict=True):
            moments = moments.hstack(self._latest(sensor, rows, at) if sensor.table else rows)
        return moments

    def _latest(self, sensor: ContextSensor, rows: pl.DataFrame, at: Integers) -> pl.DataFrame:
        """For each of `at`, the last of a sensor's `rows` that it may see."""
        rows = rows if rows["at"].is_sorted() else rows.sort("at")
        if sensor.name == PLACE.name and self.places:  # only the fixes that are seen need a place
            seen = rows["at"].gather(self._seen(sensor, rows["at"].to_numpy(), at).drop_nulls())
            rows = rows.filter(pl.col("at").is_in(seen.implode()))
            rows = rows.select("at").hstack(self.places.assign(rows).select(_values(sensor)))
        times = rows["at"].to_numpy()
        if (times[1:] == times[:-1]).any():  # values settle ties, so that the order of rows never matters
            rows = rows.sort(rows.columns)
        return rows.drop("at")[self._seen(sensor, times, at)]

    def _seen(self, sensor: ContextSensor, times: Integers, at: Integers) -> pl.Series:
        """For each of `at`, the last of `times` within the sensor's tolerance, or null."""
        row = np.searchsorted(times, at, "left" if self.strictly_before else "right") - 1
        is_stale = at - np.append(times, -LANE)[row] > sensor.tolerance // MILLISECOND
        return pl.Series(row).cast(pl.UInt32, strict=False).set(pl.Series(is_stale), None)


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
    return [replace(sensor, tolerance=tolerances.get(sensor.name, sensor.tolerance)) for sensor in sensors]
