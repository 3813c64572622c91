"""Where someone is and what their phone senses, as numbers. Only readings strictly before a moment count."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import njit

from mdf._utils.errors import unknown
from mdf.features.app_history import CONTEXTS
from mdf.features.context import SENSORS, context_at
from mdf.features.context_columns import PLACE
from mdf.features.context_lookup import FIX, KEYS
from mdf.features.latest import with_latest
from mdf.places.model import ASSIGNED, PlaceModel
from mdf.places.rolling import RollingPlaces
from mdf.schema import TIME
from mdf.schema.places import POI_COLUMNS
from mdf.study.study import Study

STATIONS, STATION = "stations", "station"
HOME, WORK, ELSEWHERE = range(3)
_PLACE_COLUMNS = ("at_home", "at_work", "place", "distance_from_home")
_SITUATION = ("plugged", "headset_on", "wifi_connected")


class Context(NamedTuple):
    """The context of one moment or, with a first axis, of many."""

    codes: np.ndarray  # the place; HOME, WORK or ELSEWHERE; the phone's situation. -1 where unknown
    vector: np.ndarray  # a float16 for each of `Senses.names`, 0 where unknown


@dataclass(frozen=True, eq=False)
class Senses:
    """The context that a model takes: fitted `places`, the shares of nearby `pois`, and other `sensors`.

    With no positions, a base station is the place, and `stations` names the station's columns that are taken.
    """

    places: PlaceModel | None = None
    pois: bool = False
    sensors: tuple[str, ...] = ()
    stations: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls, study: Study, before: pl.DataFrame | None, *, pois: bool = True, context: bool = True
    ) -> "Senses":
        """What a study offers. Places are fitted on each participant's fixes `before` their cut-off."""
        if not context:
            return cls()
        places = PlaceModel.fit(study, before) if "location" in study.tables else None
        sensors = tuple(name for name, sensor in SENSORS.items() if sensor.table in study.tables)
        if not places and STATIONS in study.tables:
            columns = study.table(STATIONS).collect_schema()
            shares = (name for name in columns if pois and name.startswith("poi_"))
            return cls(sensors=sensors, stations=(STATION, *shares))
        return cls(places, bool(pois and places and places.pois.height), sensors)

    @cached_property
    def inputs(self) -> list[tuple[str, str | None]]:
        """The column behind each number of a vector, and the category that it flags, if any."""
        own = [*(_PLACE_COLUMNS if self.places else ()), *(POI_COLUMNS if self.pois else ()), *self.stations]
        sensed = (column for name in self.sensors for column in SENSORS[name].columns)
        flags = [(c.name, category) for c in sensed for category in c.categories or [None]]  # type: ignore[list-item]
        return [*((name, None) for name in own), *flags]

    @property
    def names(self) -> list[str]:
        return [name if category is None else f"{name}_{category}" for name, category in self.inputs]

    def without_coordinates(self) -> "Senses":
        """The same inputs, with nobody's places and no POIs, which a researcher may have cut around homes."""
        return replace(self, places=self.places and PlaceModel.empty())

    def at(self, study: Study, moments: pl.DataFrame, rolling: RollingPlaces | None = None) -> Context:
        """The context at `moments`, sorted by participant and time. `rolling` stands in for `places`."""
        rows = moments.select(KEYS)
        if self.sensors:
            rows = context_at(study, rows, strictly_before=True, sensors=self.sensors)
        participants = rows["participant"].unique().to_list()
        if self.places:
            groups = (set(people).intersection(participants) for people in study.batches("location"))
            numbered = moments.select(KEYS).with_row_index()
            fixes = pl.concat(
                _last_fixes(study, people, numbered) for people in [*filter(None, groups), set()]
            )
            seen = numbered.join(fixes, on="index", how="left", maintain_order="left")
            assigned = pl.concat(
                places.assign(part.with_columns(time="logged")).with_columns(part["index"])
                for places, part in (rolling.split(seen) if rolling else [(self.places, seen)])
            ).sort("index")
            rows = rows.hstack(assigned.select(*_PLACE_COLUMNS, *(POI_COLUMNS if self.pois else ())))
        if self.stations:
            rows = _with_station(rows, self._stations(study, participants))
        values = np.empty((rows.height, len(self.inputs)), np.float32)
        for column, (name, category) in enumerate(self.inputs):
            values[:, column] = (rows[name] if category is None else rows[name] == category).cast(pl.Float32)
        return self._encoded(values)

    def now(self, readings: Mapping[str, Any]) -> Context:
        """The context of one live moment, from what `PlaceModel.assign_one` and `context_now` return.

        A reading that is left out, or None, is unknown. So `poi_*` shares can stand in for a position.
        """
        values = np.full(len(self.inputs), np.nan, np.float32)
        for name, value in readings.items():
            if name not in _READINGS and name not in self.stations:
                raise unknown("context reading", name, _READINGS.union(self.stations))
            if value is not None:
                value = _number_of(str(value)) if name == STATION else value
                for column, category in self.columns.get(name, ()):
                    values[column] = value if category is None else value == category
        codes, vector = self._encoded(values[None])
        return Context(codes[0], vector[0])

    @cached_property
    def columns(self) -> dict[str, list[tuple[int, str | None]]]:
        """For each reading, the numbers that it gives, and the category that each flags."""
        columns: dict[str, list[tuple[int, str | None]]] = {}
        for column, (name, category) in enumerate(self.inputs):
            columns.setdefault(name, []).append((column, category))
        return columns

    @cached_property
    def _situation(self) -> np.ndarray:
        return np.flatnonzero([name in _SITUATION for name, _ in self.inputs])

    def _stations(self, study: Study, participants: list[str]) -> pl.DataFrame:
        """Sorted rows of `stations`, with null for what this study lacks."""
        schema: dict[str, Any] = {"participant": pl.String, "time": TIME, STATION: pl.String}
        rows = pl.DataFrame(schema=schema | dict.fromkeys(self.stations[1:], pl.Float32))
        if STATIONS in study.tables:
            seen = study.table(STATIONS, participants).collect()
            rows = pl.concat([rows, seen], how="diagonal_relaxed").select(rows.columns)
        numbers = {name: _number_of(name) for name in rows[STATION].drop_nulls().unique()}
        numbered = pl.col(STATION).replace_strict(numbers, default=None, return_dtype=pl.Float32)
        return rows.sort(*KEYS, STATION).with_columns(numbered)

    def _encoded(self, values: np.ndarray) -> Context:
        """`values` has a column for each of `inputs`, with NaN where unknown. It is overwritten."""
        codes = np.empty((len(values), CONTEXTS), np.int64)
        _encode(values, bool(self.places), bool(self.stations), self._situation, codes)
        return Context(codes, values.astype(np.float16))


@njit(cache=True, nogil=True)
def _encode(
    rows: np.ndarray, has_places: bool, has_stations: bool, situation: np.ndarray, codes: np.ndarray
) -> None:
    """Fill in the `codes`, and turn the `rows` into signed logarithms."""
    for row in range(len(rows)):
        values, place, whereabouts, flags = rows[row], -1, -1, 0
        if has_places:
            at_home, at_work, is_known = values[0], values[1], not math.isnan(values[2])
            if is_known or not math.isnan(at_home) or not math.isnan(at_work):
                whereabouts = HOME if at_home == 1 else WORK if at_work == 1 else ELSEWHERE
            place = int(values[2]) if is_known else -1
            values[2] = is_known  # a place's number means nothing to another person
        if has_stations:
            place = -1 if math.isnan(values[0]) else int(values[0])
            values[0] = place >= 0
        for bit in range(len(situation)):
            flags |= (values[situation[bit]] == 1) << bit
        codes[row, 0], codes[row, 1], codes[row, 2] = place, whereabouts, flags if len(situation) else -1
        for column in range(len(values)):
            value = values[column]
            if not math.isfinite(value):
                values[column] = 0
            elif value:
                values[column] = math.copysign(math.log1p(abs(value)), value)


def _with_station(moments: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    return moments.join_asof(
        rows,
        on="time",
        by="participant",
        tolerance=PLACE.tolerance,
        allow_exact_matches=False,
        check_sortedness=False,
    )


def _last_fixes(study: Study, participants: set[str], moments: pl.DataFrame) -> pl.DataFrame:
    """For the `index` of each of their moments, the fix that holds then, and when it was `logged`."""
    fixes = study.table("location", participants).select(FIX)
    theirs = moments.filter(pl.col("participant").is_in(participants))
    # Of dense GPS few fixes are the last before a moment, so only the times of all are held.
    times = fixes.select(*KEYS, logged="time").collect()
    last = with_latest(study, "location", theirs, times, PLACE.tolerance).drop("time")
    keys = ["participant", "logged"]
    found = (
        fixes.rename({"time": "logged"}).join(last.lazy(), on=keys, how="semi").collect(engine="streaming")
    )
    found = found.sort(*keys, "latitude", "longitude").unique(keys, keep="last")
    return last.join(found, on=keys).drop("participant")


def _number_of(station: str) -> int:
    return zlib.crc32(station.encode()) >> 8  # a float32 holds 24 bits exactly


_READINGS = {*ASSIGNED, *(column.name for sensor in SENSORS.values() for column in sensor.columns)}
