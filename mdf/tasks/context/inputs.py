"""What a model reads, and making that from a table of samples or from a study's own sensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mdf.features.context import as_numbers, context_at, context_batches
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.tasks.context.history import CLOCK_COLUMNS, PAST_MINUTES, clock_features, past_means
from mdf.tasks.context.sensors import sensor_of

if TYPE_CHECKING:
    from mdf.places.model import PlaceModel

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
    places = _PastPlaces(study) if PLACE in inputs.sensors and "location" in study.tables else None
    before = pl.DataFrame()
    for piece in context_batches(study, sensors=logged):
        if piece.height:
            # One long participant comes in several pieces, and the first minutes of each need their past.
            rows = pl.concat([before, as_features(places.beside(piece) if places else piece)], how="diagonal")
            minutes = piece.select("participant", "time", "label").with_row_index("at", before.height)
            yield minutes, partial(inputs.matrix, rows, clock)
            before = rows.tail(PAST_MINUTES)


class _PastPlaces:
    """Places as they could have been known: fitted anew after a person's first 1, 2, 4, 8 ... days.

    So no minute's home comes from later nights, on either side of any split, or in a study that is new.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        firsts = study.table("location").group_by("participant").agg(pl.min("time")).collect()
        self.first: dict[str, datetime] = dict(firsts.rows())
        self.fitted = cache(self._fit)

    def beside(self, minutes: pl.DataFrame) -> pl.DataFrame:
        first = pl.col("participant").replace_strict(
            self.first, default=None, return_dtype=minutes.schema["time"]
        )
        days = (pl.col("time") - first).dt.total_days().fill_null(0).clip(0)
        keys = minutes.select("participant", "time", days=(2 ** days.log(2).floor()).cast(pl.Int64))
        placed = pl.concat(
            context_at(self.study, rows.drop("days"), sensors=[PLACE], places=self.fitted(days))
            for (days,), rows in keys.group_by("days")
        )
        return minutes.join(placed, on=["participant", "time"], how="left", maintain_order="left")

    def _fit(self, days: int) -> "PlaceModel":
        from mdf.places.model import PlaceModel  # which brings numba

        cut_offs = {person: first + timedelta(days=days) for person, first in self.first.items()}
        return PlaceModel.fit(self.study, cut_offs)
