"""The context as a neural network takes it: a few codes and a vector of numbers for each moment."""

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
from mdf.features.context.columns import PLACE, SENSORS
from mdf.features.context.latest import KEYS, with_latest
from mdf.features.context.lookup import ContextLookup, places_before
from mdf.inputs import StudyInput
from mdf.places import PlaceModel, RollingPlaces
from mdf.places.model import ASSIGNED
from mdf.schema import TIME
from mdf.schema.places import POI_COLUMNS
from mdf.study.study import Study

STATIONS, STATION = "stations", "station"  # the table of base stations, and its column of their names
HOME, WORK, ELSEWHERE = range(3)
_PLACE_COLUMNS = ("at_home", "at_work", "place", "distance_from_home")
_PHONE_STATE = ("plugged", "headset_on", "wifi_connected")
_READINGS = {*ASSIGNED, *(column.name for sensor in SENSORS.values() for column in sensor.columns)}


class EncodedContext(NamedTuple):
    """The context of one moment or, with a first axis, of many.

    Attributes:
        codes: Three whole numbers, each -1 where unknown: the place; 0 at home, 1 at work and 2 elsewhere;
            and a bit each for whether a headset is on, the phone is plugged in and Wi-Fi is connected.
        vector: A float16 for each of the encoder's `names`. It is the signed logarithm of 1 plus the
            reading's size, and 0 where unknown.
    """

    codes: np.ndarray
    vector: np.ndarray


@dataclass(frozen=True, eq=False)
class ContextEncoder:
    """Says which context a model takes, and turns readings into it, from a study or live.

    Attributes:
        places: The participants' places, or None if the model takes none.
        pois: Whether it takes the shares of nearby points of interest.
        sensors: The sensors of the context table that it takes.
        stations: The columns of the table `stations` that it takes. With no positions, a base station is
            the place.

    Example:
        >>> from mdf.features.context.encoder import ContextEncoder
        >>> encoder = ContextEncoder(sensors=("bluetooth", "light"))
        >>> encoder.names, encoder.now({"light": 0}).vector.tolist()
        (['bluetooth_count', 'light'], [0.0, 0.0])
    """

    places: PlaceModel | None = None
    pois: bool = False
    sensors: tuple[str, ...] = ()
    stations: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls, study: Study, before: pl.DataFrame | None, *, pois: bool = True, context: bool = True
    ) -> "ContextEncoder":
        """Make an encoder of all the context that a study offers.

        Args:
            study: An open study.
            before: Each participant's cut-off, before which places are fitted. None fits them on all fixes.
            pois: Whether to take the shares of points of interest.
            context: False gives an encoder that takes nothing.

        Returns:
            The encoder.
        """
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
        """For each number of a vector: the reading behind it, and the category that it flags, if any."""
        of_place = [*(_PLACE_COLUMNS if self.places else ()), *(POI_COLUMNS if self.pois else ())]
        inputs: list[tuple[str, str | None]] = [(name, None) for name in (*of_place, *self.stations)]
        for sensor in self.sensors:
            for column in SENSORS[sensor].columns:
                inputs += [(column.name, category) for category in column.categories] or [(column.name, None)]
        return inputs

    @property
    def names(self) -> list[str]:
        """The name of each number of a vector."""
        return [name if category is None else f"{name}_{category}" for name, category in self.inputs]

    @cached_property
    def columns(self) -> dict[str, list[tuple[int, str | None]]]:
        """For each reading: where its numbers are in a vector, and the category that each flags, if any."""
        columns: dict[str, list[tuple[int, str | None]]] = {}
        for column, (name, category) in enumerate(self.inputs):
            columns.setdefault(name, []).append((column, category))
        return columns

    def without_coordinates(self) -> "ContextEncoder":
        """Drop everyone's places, and the points of interest, which may have been cut out around homes.

        Returns:
            An encoder with the same inputs.
        """
        return replace(self, places=self.places and PlaceModel.empty())

    def at(self, study: Study, moments: pl.DataFrame, rolling: RollingPlaces | None = None) -> EncodedContext:
        """Encode many moments, each from the readings strictly before it.

        Args:
            study: The open study that has the readings.
            moments: Their `participant` and `time` (UTC).
            rolling: The study's places as they were known at each moment, to use in place of `places`.

        Returns:
            A row for each moment.
        """
        source, moments = StudyInput(study), moments.select(KEYS)
        rows = moments
        if self.sensors:
            rows = ContextLookup.of(source, self.sensors, strictly_before=True).at(moments)
        if self.places:
            assigned = places_before(source, moments, rolling or self.places)
            rows = rows.hstack(assigned.select(*_PLACE_COLUMNS, *(POI_COLUMNS if self.pois else ())))
        if self.stations:
            stations = self._station_rows(study, moments["participant"].unique().to_list())
            rows = with_latest(source, STATIONS, rows, stations, PLACE.tolerance, by_style=False)
        values = np.empty((rows.height, len(self.inputs)), np.float32)
        for column, (name, category) in enumerate(self.inputs):
            values[:, column] = (rows[name] if category is None else rows[name] == category).cast(pl.Float32)
        return self._encoded(values)

    def now(self, readings: Mapping[str, Any]) -> EncodedContext:
        """Encode one live moment.

        Args:
            readings: Values by name, as `PlaceModel.assign_one` and `context_now` return them. One that is
                left out, or None, is unknown. So `poi_*` shares can stand in for a position.

        Returns:
            The moment's codes and vector.
        """
        values = np.full(len(self.inputs), np.nan, np.float32)
        for name, value in readings.items():
            if name not in _READINGS and name not in self.stations:
                raise unknown("context reading", name, _READINGS.union(self.stations))
            if value is not None:
                value = _station_number(str(value)) if name == STATION else value
                for column, category in self.columns.get(name, ()):
                    values[column] = value if category is None else value == category
        codes, vector = self._encoded(values[None])
        return EncodedContext(codes[0], vector[0])

    @cached_property
    def _state_columns(self) -> np.ndarray:
        return np.flatnonzero([name in _PHONE_STATE for name, _ in self.inputs])

    def _station_rows(self, study: Study, participants: list[str]) -> pl.DataFrame:
        """The sorted rows of the table `stations`, with null for the columns that this study lacks."""
        schema: dict[str, Any] = {"participant": pl.String, "time": TIME, STATION: pl.String}
        rows = pl.DataFrame(schema=schema | dict.fromkeys(self.stations[1:], pl.Float32))
        if STATIONS in study.tables:
            seen = study.table(STATIONS, participants).collect()
            rows = pl.concat([rows, seen], how="diagonal_relaxed").select(rows.columns)
        numbers = {name: _station_number(name) for name in rows[STATION].drop_nulls().unique()}
        numbered = pl.col(STATION).replace_strict(numbers, default=None, return_dtype=pl.Float32)
        return rows.sort(*KEYS, STATION).with_columns(numbered)

    def _encoded(self, values: np.ndarray) -> EncodedContext:
        """`values` has a column for each of `inputs`, with NaN where unknown. It is overwritten."""
        codes = np.empty((len(values), CONTEXTS), np.int64)
        _encode(values, bool(self.places), bool(self.stations), self._state_columns, codes)
        return EncodedContext(codes, values.astype(np.float16))


@njit(cache=True, nogil=True)
def _encode(
    rows: np.ndarray, has_places: bool, has_stations: bool, state_columns: np.ndarray, codes: np.ndarray
) -> None:
    """Fill in the `codes`, and turn the `rows` into signed logarithms."""
    for row in range(len(rows)):
        values, place, whereabouts, state = rows[row], -1, -1, 0
        if has_places:
            at_home, at_work, is_known = values[0], values[1], not math.isnan(values[2])
            if is_known or not math.isnan(at_home) or not math.isnan(at_work):
                whereabouts = HOME if at_home == 1 else WORK if at_work == 1 else ELSEWHERE
            place = int(values[2]) if is_known else -1
            values[2] = is_known  # a place's number means nothing to another person
        if has_stations:
            place = -1 if math.isnan(values[0]) else int(values[0])
            values[0] = place >= 0
        for bit in range(len(state_columns)):
            state |= (values[state_columns[bit]] == 1) << bit
        codes[row, 0], codes[row, 1], codes[row, 2] = place, whereabouts, state if len(state_columns) else -1
        for column in range(len(values)):
            value = values[column]
            if not math.isfinite(value):
                values[column] = 0
            elif value:
                values[column] = math.copysign(math.log1p(abs(value)), value)


def _station_number(station: str) -> int:
    return zlib.crc32(station.encode()) >> 8  # a float32 holds 24 bits exactly
