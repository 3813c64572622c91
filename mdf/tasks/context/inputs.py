"""What a model reads, and making that from a table of samples or from a study's own sensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mdf.features.context import as_numbers, context_at, context_batches
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.context.history import CLOCK_COLUMNS, PAST_MINUTES, clock_features, past_means
from mdf.tasks.context.sensors import sensor_of

if TYPE_CHECKING:
    from mdf.places.rolling import RollingPlaces

KEYS = ("row", "participant", "time")
PLACE, TIME = "place", "time"  # sensors


@dataclass(frozen=True)
class Inputs:
    """A model's columns: the `features` of the minute, then their past means, then the clock's."""

    features: list[str]
    from_sensors: bool  # or from the table `context_samples`
    past: bool
    clock: bool

    @property
    def sensors(self) -> list[str]:
        return list(dict.fromkeys(self.column_sensors.tolist()))

    @property
    def column_sensors(self) -> np.ndarray:
        named = [sensor_of(name) for name in self.features]
        return np.array(named * (1 + self.past) + [TIME] * CLOCK_COLUMNS * self.clock)

    @property
    def is_clock(self) -> np.ndarray:
        return np.arange(len(self.column_sensors)) >= len(self.features) * (1 + self.past)

    def matrix(self, rows: pl.DataFrame, clock: Clock | None, wanted: np.ndarray | None = None) -> np.ndarray:
        """The inputs of `rows`, or of those that `wanted` numbers, with NaN for whatever they lack.

        With no times, the past is taken to be like the present.
        """
        wanted = np.arange(rows.height) if wanted is None else wanted
        given = set(rows.columns)
        columns = [pl.col(n) if n in given else pl.repeat(None, pl.len()).alias(n) for n in self.features]
        features = rows.select(columns).cast(pl.Float32).to_numpy(order="c", writable=True)
        features[np.isinf(features)] = np.nan
        blocks = [features[wanted]]
        if self.past:
            blocks.append(past_means(rows, features, wanted) if "time" in given else blocks[0])
        if self.clock and clock and "time" in given:
            blocks.append(clock_features(clock.local(rows).gather(wanted)))
        elif self.clock:
            blocks.append(np.full((len(wanted), CLOCK_COLUMNS), np.nan, np.float32))
        return np.hstack(blocks)


def clock_of(study: Study, rows: pl.DataFrame) -> Clock | None:
    """The study's clock, if it can tell the local time of all of `rows`."""
    clock = study.clock()
    if "participant" not in rows:
        return Clock(clock.zone) if clock.zone else None
    zoned = set() if clock.intervals is None else set(clock.intervals["participant"])
    return clock if clock.zone or zoned.issuperset(rows["participant"].unique()) else None


def as_features(context: pl.DataFrame) -> pl.DataFrame:
    """A piece of the minute context table, with numbers for its sensors' columns."""
    return context.select(name for name in (*KEYS, "label") if name in context).hstack(as_numbers(context))


def sensed_minutes(
    study: Study, inputs: Inputs
) -> Iterator[tuple[pl.DataFrame, Callable[[np.ndarray], np.ndarray]]]:
    """Every minute in which a phone was sensing, in pieces.

    A piece is a frame of `participant`, `time`, `label` and `at`, and a function from some `at` to inputs.
    """
    clock, logged = study.clock(), [sensor for sensor in inputs.sensors if sensor != PLACE]
    places = None
    if PLACE in inputs.sensors and "location" in study.tables:
        from mdf.places.rolling import RollingPlaces  # which brings numba

        places = RollingPlaces(study)
    before = pl.DataFrame()
    for piece in context_batches(study, sensors=logged):
        if piece.height:
            # One long participant comes in several pieces, and the first minutes of each need their past.
            placed = _with_places(piece, study, places) if places else piece
            rows = pl.concat([before, as_features(placed)], how="diagonal")
            minutes = piece.select("participant", "time", "label").with_row_index("at", before.height)
            yield minutes, partial(inputs.matrix, rows, clock)
            before = rows.tail(PAST_MINUTES)


def _with_places(minutes: pl.DataFrame, study: Study, places: "RollingPlaces") -> pl.DataFrame:
    """No minute's home comes from later nights, on either side of any split, or in a study that is new."""
    placed = pl.concat(
        context_at(study, rows, sensors=[PLACE], places=known)
        for known, rows in places.split(minutes.select("participant", "time"))
    )
    return minutes.join(placed, on=["participant", "time"], how="left", maintain_order="left")
