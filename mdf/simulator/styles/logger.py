"""When a phone writes its rows in each style, and a record of the faults planted in them."""

import numpy as np
import polars as pl

from mdf._utils.units import SECOND_MS
from mdf.simulator.lives.calendar import epoch_ms, minute_of
from mdf.simulator.lives.itinerary import changes, timestamps
from mdf.simulator.styles.life import Life
from mdf.simulator.truth import spells

CYCLE = 11  # minutes, of which the first holds a burst
DISTANCE_FILTER = 50  # m
LEAST_TOP_UP = 0.07  # of a full charge; five points are one step on some iPhones, and no jump


class Logger:
    """One phone, which logs a `life`. Its schedules are sorted epoch milliseconds."""

    def __init__(self, rng: np.random.Generator, life: Life) -> None:
        self.rng, self.life, self.itinerary = rng, life, life.itinerary
        self._faults: list[pl.DataFrame] = []

    def on_timer(self, period: int) -> np.ndarray:
        """Once in so many minutes."""
        return timestamps(self.rng, self.itinerary.ticks(period))

    def in_bursts(self, step: int) -> np.ndarray:
        """Once in so many seconds, for one minute of each cycle."""
        return (self.on_timer(CYCLE)[:, None] + np.arange(0, 56, step) * SECOND_MS).ravel()

    def on_change(self, *columns: str) -> np.ndarray:
        """When one of these states changes, and when the logger starts."""
        states = self.life.minutes.select(pl.struct(columns).rle_id()).to_series().to_numpy()
        is_new = changes(states) | (self.itinerary.uptime == 0)
        return timestamps(self.rng, np.flatnonzero(is_new & self.itinerary.sensing))

    def on_movement(self) -> np.ndarray:
        """After each stretch of the distance filter, and when the logger starts."""
        moving = np.flatnonzero(self.itinerary.sensing & (self.itinerary.speed > 0))
        times = (epoch_ms(moving)[:, None] + np.arange(1, 60) * SECOND_MS).ravel()
        path = np.cumsum(self.itinerary.speed[minute_of(times)] * 60 / 59)
        starts = timestamps(self.rng, np.flatnonzero(self.itinerary.sensing & (self.itinerary.uptime == 0)))
        return np.union1d(times[np.diff(path // DISTANCE_FILTER, prepend=0) > 0], starts)

    def shutdowns(self) -> np.ndarray:
        """The last moment before each outage."""
        return epoch_ms(np.flatnonzero(self.itinerary.sensing[:-1] & ~self.itinerary.sensing[1:]) + 1) - 1

    def pick_evenly(self, count: int, every: int) -> np.ndarray:
        """A mask of one in `every` of `count` things. It is even, so that short studies have faults too."""
        return np.arange(count) % every == self.rng.integers(min(every, max(count, 1)))

    def plant(
        self, fault: str, start: np.ndarray | pl.Series, end: np.ndarray | pl.Series | None = None
    ) -> None:
        """Record a fault's instants, or the spans that it leaves unlogged."""
        spans = pl.DataFrame({"start": start, "end": start if end is None else end})
        self._faults.append(spans.select(pl.lit(fault).alias("fault"), pl.all().cast(pl.Int64)))

    @property
    def faults(self) -> pl.DataFrame:
        return pl.concat(self._faults).sort("start", "fault")

    def without(self, fault: str, times: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """`times` but for those in the sorted spans from a `start` to its `end`, which are a fault."""
        self.plant(fault, start, end)
        return times[np.searchsorted(start, times, "right") == np.searchsorted(end, times, "right")]

    def missing_top_ups(self, times: np.ndarray) -> np.ndarray:
        """A battery's schedule without every other short charge, from the last row before it."""
        level, plugged = (self.life.minutes[name].to_numpy() for name in ("level", "plugged"))
        charges = spells(plugged & ~self.itinerary.asleep, self.itinerary.person).filter("value")
        start, end = charges["start"].to_numpy(), charges["end"].to_numpy()
        is_lost = (level[end - 1] - level[start] >= LEAST_TOP_UP) & (epoch_ms(start) > times[0])
        is_lost[is_lost] = self.pick_evenly(is_lost.sum(), 2)
        last_row = times[np.searchsorted(times, epoch_ms(start[is_lost])) - 1]
        return self.without("unlogged_top_up", times, last_row + 1, epoch_ms(end[is_lost]))

    def losing_locks(self) -> pl.DataFrame:
        """The screen's episodes, of which a few that were unlocked have no `end`."""
        screen = self.life.screen
        is_followed = pl.col("unlock").is_not_null() & pl.col("unlock").shift(-1).is_not_null()
        is_lost = screen.select(is_followed).to_series().to_numpy(writable=True)
        is_lost[is_lost] = self.pick_evenly(is_lost.sum(), 40)
        self.plant("lost_lock", screen["start"].filter(is_lost), screen["start"].shift(-1).filter(is_lost))
        return screen.with_columns(end=pl.when(pl.Series(~is_lost)).then("end"))

    def scans(self, radio: str, times: np.ndarray) -> pl.DataFrame:
        """The `time`, `address` and `connected` of all that a radio has in range at these times."""
        heard = self.life.in_range.filter(radio=radio)
        first, after = (np.searchsorted(times, epoch_ms(heard[edge].to_numpy())) for edge in ("start", "end"))
        rows = heard.with_columns(scan=pl.int_ranges(pl.Series(first), pl.Series(after)))
        rows = rows.filter(pl.Series(first < after)).explode("scan")
        return rows.select(time=times[rows["scan"]], address="address", connected="connected").sort(pl.all())
