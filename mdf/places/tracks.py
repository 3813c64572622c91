"""Clean fixes in order of time, and how often each participant's phone logs them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numba import njit

from mdf._utils.units import HOUR_MS, MINUTE_MS
from mdf.places.jumps import Fixes
from mdf.places.settings import SHORTEST_GAP, Settings
from mdf.schema import TIME
from mdf.study.logs import Logs
from mdf.study.styles import BURSTS, MOVEMENT, PAUSE_STEPS, TIMER, usual_pauses
from mdf.study.timeline import LANE, Integers

USUAL_PERIOD, LONGEST_PERIOD, PERIODS_IN_GAP = 5 * MINUTE_MS, 2 * HOUR_MS, 4.5


@dataclass(frozen=True, eq=False)
class Tracks:
    """Clean fixes in order of time (epoch ms). `names[k]` has the rows `bounds[k]` to `bounds[k + 1]`.

    `logs` are those that the fixes came from. `vague` lists the (track, time) of the fixes that were dropped
    for their accuracy.
    """

    names: pl.Series
    bounds: np.ndarray
    time: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray
    accuracy: np.ndarray
    vague: tuple[Integers, Integers]
    logs: Logs

    @property
    def fixes(self) -> Fixes:
        return Fixes(self.time, self.latitude, self.longitude, self.accuracy)

    @cached_property
    def lanes(self) -> Integers:
        """Each track's number among the participants of `logs`."""
        names = self.names.cast(pl.String).cast(pl.Enum(self.logs.participants))
        return names.to_physical().cast(pl.Int64).to_numpy()

    def position(self, track: Integers, time: Integers) -> Integers:
        """Where some tracks' instants lie on the timeline of `logs`."""
        return self.lanes[track] * LANE + time.clip(0, LANE - 1)

    @cached_property
    def pauses(self) -> Integers:
        """The rows after which the log pauses, and later resumes."""
        longest = (PAUSE_STEPS * self._steps).clip(MINUTE_MS // 2, SHORTEST_GAP)
        return _before_pauses(self.time, self.bounds, longest)

    @cached_property
    def pause_styles(self) -> np.ndarray:
        """For each of `pauses`, the logging style of the phone that paused."""
        if not len(self.pauses):
            return np.empty(0, dtype=str)
        track, phones = self.track_of(self.pauses), self.logs.styles("location")
        styles = [set(phones.get(name, {}).values()) or {TIMER} for name in self.logs.participants]
        found = np.array([min(own) for own in styles], dtype="U8")[self.lanes[track]]
        if (is_mixed := np.array([len(own) > 1 for own in styles])[self.lanes[track]]).any():
            rows = self.logs.read("location", ())
            paused = self.position(track[is_mixed], self.time[self.pauses[is_mixed]])
            last = rows[np.searchsorted(rows["at"].to_numpy(), paused)]
            names = pl.Series(self.logs.participants).gather(last["at"] // LANE)
            each = [(name, *phone) for name, own in phones.items() for phone in own.items()]
            known = pl.DataFrame(each, dict.fromkeys(("name", "device", "style"), pl.String), orient="row")
            found[is_mixed] = last.with_columns(pl.col("^device$").cast(pl.String), name=names).join(
                known, on=["name", "device"], how="left", nulls_equal=True, maintain_order="left"
            )["style"]
        return found

    @cached_property
    def periods(self) -> Integers:
        """Each participant's sampling period in ms: the usual time between fixes, or else between bursts."""
        periods, track = self._steps.copy(), self.track_of(self.pauses)
        moving = track[self.pause_styles == MOVEMENT]
        periods[moving] = np.minimum(periods[moving], USUAL_PERIOD)  # such a log has no period at rest
        for bursting in np.unique(track[self.pause_styles == BURSTS]):
            time = self.time[self.bounds[bursting] : self.bounds[bursting + 1]]
            periods[bursting] = max(periods[bursting], usual_pauses(time - time[0], 1)[0])
        return periods

    @cached_property
    def _steps(self) -> Integers:
        """Each participant's median time between fixes, in ms."""
        periods = np.full(len(self.names), USUAL_PERIOD)
        for track, (first, stop) in enumerate(pairwise(self.bounds.tolist())):
            if stop - first > 1:
                sample = np.arange(first, stop - 1, (stop - first) // 2000 | 1)
                steps = np.sort(self.time[sample + 1] - self.time[sample])
                periods[track] = min(steps[(len(steps) - 1) // 2], LONGEST_PERIOD)
        return periods

    def max_gaps(self, settings: Settings) -> np.ndarray:
        """Each participant's longest silence that still counts as observed, in ms."""
        if settings.max_gap:
            return np.full(len(self.names), int(settings.max_gap * MINUTE_MS))
        return np.maximum(PERIODS_IN_GAP * self.periods, SHORTEST_GAP).astype(np.int64)

    def track_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def frame(self, rows: np.ndarray | None = None) -> pl.DataFrame:
        """Some `rows`, or else all of them, which share the tracks' memory."""
        taken: slice | np.ndarray
        if rows is None:
            taken = slice(None)
            tracks = np.arange(len(self.names), dtype=np.uint32).repeat(np.diff(self.bounds))
        else:
            taken, tracks = rows, self.track_of(rows)
        return pl.DataFrame(
            {
                "participant": self.names.gather(tracks),
                "time": pl.Series(self.time[taken]).cast(TIME),
                **{name: getattr(self, name)[taken] for name in ("latitude", "longitude", "accuracy")},
            }
        )


@njit(cache=True, nogil=True)
def _before_pauses(time: Integers, bounds: Integers, longest: Integers) -> Integers:
    rows, count = np.empty(len(time), dtype=np.int64), 0  # untouched pages cost no memory
    for track in range(len(longest)):
        for row in range(bounds[track], bounds[track + 1] - 1):
            if time[row + 1] - time[row] > longest[track]:
                rows[count], count = row, count + 1
    return rows[:count].copy()
