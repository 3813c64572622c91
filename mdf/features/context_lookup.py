"""Finding each sensor's latest reading."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING

import polars as pl

from mdf.errors import MdfError
from mdf.features.context_columns import PLACE, SENSORS, ContextSensor, sensors_named
from mdf.features.context_sources import Frames
from mdf.schema import TABLES
from mdf.study.clock import Clock
from mdf.study.study import Study

if TYPE_CHECKING:
    from mdf.places.model import PlaceModel

KEYS = ["participant", "time"]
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
        keys = moments.select(KEYS)
        parts = pl.collect_all([self._latest(sensor, keys) for sensor in self.sensors], engine="in-memory")
        return moments.hstack([column for part in parts for column in part])

    def _latest(self, sensor: ContextSensor, moments: pl.DataFrame) -> pl.LazyFrame:
        values = [column.value.cast(column.dtype).alias(column.name) for column in sensor.columns]
        names = [column.name for column in sensor.columns]
        if sensor.table is None:
            return pl.LazyFrame({"local": self.clock.local(moments)}).select(values)
        rows = self.readings.table(sensor.table, moments["participant"].unique().to_list())
        if moments.height:
            first, last = moments.select(first=pl.min("time"), last=pl.max("time")).row(0)
            rows = rows.filter(pl.col("time").is_between(first - sensor.tolerance, last))
        if sensor.name == PLACE.name and self.places:
            fixes = rows.collect()
            rows = fixes.select(KEYS).hstack(self.places.assign(fixes)).lazy()
        if TABLES[sensor.table].item:
            rows = rows.group_by(*KEYS, "device").agg(values).drop("device")
        else:
            rows = rows.select(*KEYS, *values)
        return (
            moments.lazy()
            .join_asof(
                rows.sort(*KEYS, *names),  # values settle ties, so that the order of rows never matters
                on="time",
                by="participant",
                tolerance=sensor.tolerance,
                allow_exact_matches=not self.strictly_before,
                check_sortedness=False,
            )
            .select(names)
        )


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
