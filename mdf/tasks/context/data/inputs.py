"""The columns that a context model reads: a minute's features, their recent means, and the time of day.

Training and serving share this code, for a table of samples and for a study's own sensors.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mdf._utils.batching import SMALL_BATCH_ROWS, batch_slices, rows_within
from mdf._utils.units import MINUTE_MS
from mdf.features.context import as_numbers, context_at, context_batches
from mdf.study.clock import Clock
from mdf.study.study import Study
from mdf.study.timeline import Timeline, ranges
from mdf.tasks.context.data.sensors import PLACE, TIME, sensor_of
from mdf.tasks.splits import codes

if TYPE_CHECKING:
    from mdf.places.model.rolling import RollingPlaces

KEYS = ("row", "participant", "time")
PAST_MINUTES = 15
HARMONICS = 4  # of the day: enough to tell a mealtime from the hours around it
CLOCK_COLUMNS = (
    *(f"clock_{wave}_{24 // harmonic}h" for wave in ("sin", "cos") for harmonic in range(1, HARMONICS + 1)),
    "clock_weekend",
)


@dataclass(frozen=True)
class InputLayout:
    """A model's columns: the `features` of the minute, then their past means, then the clock's."""

    features: list[str]
    from_sensors: bool  # or from the table `context_samples`
    past: bool
    clock: bool

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        past_means = [f"{name}_past_mean" for name in self.features] if self.past else []
        return [*self.features, *past_means, *(CLOCK_COLUMNS if self.clock else ())]

    @property
    def column_sensors(self) -> np.ndarray:
        """The sensor of each column."""
        of_features = [sensor_of(name) for name in self.features]
        of_clock = [TIME] * len(CLOCK_COLUMNS) if self.clock else []
        return np.array([*of_features, *(of_features if self.past else ()), *of_clock])

    @property
    def sensors(self) -> list[str]:
        return list(dict.fromkeys(self.column_sensors.tolist()))

    @property
    def is_clock(self) -> np.ndarray:
        """Which columns are the clock's."""
        before_clock = len(self.features) * (2 if self.past else 1)
        return np.arange(len(self.names)) >= before_clock

    def matrix(self, rows: pl.DataFrame, clock: Clock | None, wanted: np.ndarray | None = None) -> np.ndarray:
        """The inputs of `rows`, or of those at the positions `wanted`, with NaN for whatever they lack.

        With no times, the past is taken to be like the present.
        """
        wanted = np.arange(rows.height) if wanted is None else wanted
        given, unknown = set(rows.columns), pl.repeat(None, pl.len())
        columns = [pl.col(name) if name in given else unknown.alias(name) for name in self.features]
        features = rows.select(columns).cast(pl.Float32).to_numpy(order="c", writable=True)
        features[np.isinf(features)] = np.nan
        blocks = [features[wanted]]
        if self.past:
            blocks.append(past_means(rows, features, wanted) if "time" in given else blocks[0])
        if self.clock and clock and "time" in given:
            blocks.append(_clock_features(clock.local(rows).gather(wanted)))
        elif self.clock:
            blocks.append(np.full((len(wanted), len(CLOCK_COLUMNS)), np.nan, np.float32))
        return np.hstack(blocks)


def past_means(rows: pl.DataFrame, features: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
    """Each feature's mean over a row and the same `participant`'s rows of the 15 minutes before its `time`.

    Unknown values are passed over, and rows of one instant do not see each other. The rows may be in any
    order. `wanted` has the positions of the rows to answer for; by default, all.
    """
    wanted = np.arange(rows.height) if wanted is None else wanted
    person = pl.Series(codes(rows["participant"])) if "participant" in rows else 0
    at = rows.select(Timeline.of_datetime(pl.lit(person), pl.col("time"))).to_series().to_numpy()
    rows_by_time, wanted_by_time = np.argsort(at, kind="stable"), np.argsort(at[wanted], kind="stable")
    # A wanted row's window runs from `first` up to `after` in `rows_by_time`.
    sorted_at, window_ends = at[rows_by_time], at[wanted[wanted_by_time]]
    first = sorted_at.searchsorted(window_ends - PAST_MINUTES * MINUTE_MS, "right")
    after = sorted_at.searchsorted(window_ends)
    longest_window = 1 + (after - first).max(initial=0)

    means = np.empty((len(wanted), features.shape[1]), np.float32)
    if not len(wanted):
        return means
    for batch in batch_slices(len(wanted), rows_within(SMALL_BATCH_ROWS, longest_window)):
        window, earlier = ranges(first[batch], after[batch])
        own_rows = wanted[wanted_by_time[batch]]
        groups = np.concatenate([window, np.arange(len(own_rows))])
        members = np.concatenate([rows_by_time[earlier], own_rows])
        means[wanted_by_time[batch]] = _group_means(features, groups, members)
    return means


def _group_means(features: np.ndarray, groups: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The mean of each group's known values. Row `members[i]` belongs to group `groups[i]`."""
    # Each group is summed afresh: a running sum would carry an outlier's rounding error into later minutes.
    used, column = np.unique(members, return_inverse=True)
    membership, values = csr_array((np.ones(len(members), np.float32), (groups, column))), features[used]
    is_known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return (membership @ np.where(is_known, values, np.float64(0))) / (membership @ is_known)


def _clock_features(local: pl.Series) -> np.ndarray:
    """Waves of 24, 12, 8 and 6 hours, and whether it is the weekend, from wall-clock times."""
    hours = (local.dt.hour() + local.dt.minute() / 60).to_numpy()
    angles = np.outer(hours, np.arange(1, HARMONICS + 1) * np.pi / 12)
    is_weekend = (local.dt.weekday() > 5).to_numpy()
    return np.column_stack([np.sin(angles), np.cos(angles), is_weekend]).astype(np.float32)


def clock_of(study: Study, rows: pl.DataFrame) -> Clock | None:
    """The study's clock, if it can tell the local time of all of `rows`."""
    clock = study.clock()
    if "participant" not in rows:
        return Clock(clock.zone) if clock.zone else None
    with_own_zone = set() if clock.intervals is None else set(clock.intervals["participant"])
    return clock if clock.zone or with_own_zone.issuperset(rows["participant"].unique()) else None


def as_features(context: pl.DataFrame) -> pl.DataFrame:
    """Rows of the minute context table, with numbers for its sensors' columns."""
    return context.select(name for name in (*KEYS, "label") if name in context).hstack(as_numbers(context))


def sensed_minutes(
    study: Study, layout: InputLayout
) -> Iterator[tuple[pl.DataFrame, Callable[[np.ndarray], np.ndarray]]]:
    """Every minute in which a phone was sensing, in batches.

    A batch is a frame of `participant`, `time`, `label` and `position`, and a function that gives the inputs
    of the minutes at some of those positions.
    """
    clock, logged = study.clock(), [sensor for sensor in layout.sensors if sensor != PLACE]
    places = None
    if PLACE in layout.sensors and "location" in study.tables:
        from mdf.places.model.rolling import RollingPlaces  # here, since it imports numba

        places = RollingPlaces(study)
    # One long participant comes in several batches, and the first minutes of each need their past.
    carried = pl.DataFrame()
    for batch in context_batches(study, sensors=logged):
        if batch.height:
            placed = _with_places(batch, study, places) if places else batch
            rows = pl.concat([carried, as_features(placed)], how="diagonal")
            minutes = batch.select("participant", "time", "label").with_row_index("position", carried.height)
            yield minutes, partial(layout.matrix, rows, clock)
            carried = rows.tail(PAST_MINUTES)


def _with_places(minutes: pl.DataFrame, study: Study, places: "RollingPlaces") -> pl.DataFrame:
    """Add the sensor `place`. Each minute's home and places are fitted on earlier days alone."""
    placed = pl.concat(
        context_at(study, rows, sensors=[PLACE], places=earlier_places)
        for earlier_places, rows in places.split(minutes.select("participant", "time"))
    )
    return minutes.join(placed, on=["participant", "time"], how="left", maintain_order="left")
