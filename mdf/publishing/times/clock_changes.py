"""When each participant's clock was changed, and which hour of the week it skips in spring."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, MINUTE_MS, WEEK_MS
from mdf.schema import TIME
from mdf.study.clock import Clock

YEAR_MS = 366 * DAY_MS
FAR = 2**44  # ms, or 557 years. Rows and sort keys may lie before 1970, so both reach this far each way
NO_WEEK = -FAR


class ClockChanges:
    """Offsets from UTC from `first` to `last`, in epoch milliseconds. Most rows are near `middle`.

    A sort key is one integer that sorts by participant and then by time, so one search serves all of them.
    A period is a stretch with one offset. The arrays below have an entry for each period.
    """

    def __init__(self, clock: Clock, participants: list[str], first: int, middle: int, last: int) -> None:
        self._numbers = {code: number for number, code in enumerate(participants, 1)}
        self._first, self._last = first - WEEK_MS, last + WEEK_MS
        self.middle, self.span = middle, last - first
        self._offsets = cache(self._zone_offsets)
        self._weekly_hours = cache(self._zone_weekly_hours)
        periods, hours = [], [np.empty((0, 3), np.int64)]
        for number, zone, start, end in self._zone_visits(clock):
            instants, offsets = self._offsets(zone)
            usual = offsets[np.searchsorted(instants, self.middle, "right") - 1]
            for since in [start, *instants[(start < instants) & (instants < end)]]:
                offset = offsets[np.searchsorted(instants, since, "right") - 1]
                periods.append((_sort_keys(number, since), number, since, offset, usual, since != start))
            opens, closes = self._weekly_hours(zone)
            is_there = (opens - usual > start - DAY_MS) & (opens - usual < end + DAY_MS)
            hours.append(
                np.c_[_sort_keys(number, opens), _sort_keys(number, closes), opens // WEEK_MS][is_there]
            )

        columns = np.array(periods, np.int64).T
        self._starts, self.person, self.since, self.offset = columns[:4]
        self.steady_offset = columns[4]  # had the period's zone never changed its clocks
        self.is_change = columns[5].astype(bool)  # it begins with a change of the clocks, and not with travel
        self.hours = np.unique(np.concatenate(hours), axis=0)  # rows of: opening key, closing key, week

    @property
    def are_possible(self) -> bool:
        """Whether anyone's clock changes, or might have."""
        return bool(len(self.hours) or self.steps(self.offset).any())

    def people(self, rows: pl.DataFrame) -> np.ndarray:
        """The number of each row's participant, or 0."""
        if "participant" not in rows.columns:
            return np.zeros(rows.height, np.int64)
        runs = rows["participant"].rle().struct.unnest()  # stored rows have one run for each code
        numbers = np.array([self._numbers.get(code, 0) for code in runs["value"]], np.int64)
        return np.repeat(numbers, runs["len"].to_numpy())

    def local(self, zone: str, instants: pl.Series) -> pl.Series:
        """The wall-clock milliseconds of instants in one zone. Within the study, a look-up is quickest."""
        times = instants.dt.epoch("ms")
        if not times.is_between(self._first, self._last).all():
            return Clock(zone).local(instants.to_frame(), instants.name).dt.epoch("ms")
        since, offsets = self._offsets(zone)
        return times + pl.Series(offsets[np.searchsorted(since, times.fill_null(0).to_numpy(), "right") - 1])

    def period_of(self, people: np.ndarray, instants: np.ndarray) -> np.ndarray:
        """The period in which each instant lies, for the participant with that number."""
        return np.searchsorted(self._starts, _sort_keys(people, instants), "right") - 1

    def steps(self, offsets: np.ndarray) -> np.ndarray:
        """How far a clock with these offsets jumps as each period begins."""
        return np.where(self.since == -FAR, 0, np.diff(offsets, prepend=0))

    def week_between(self, people: np.ndarray, earliest: np.ndarray, latest: np.ndarray) -> np.ndarray:
        """The week whose hour lies, at least in part, between two wall-clock times. NO_WEEK if none."""
        opens, closes, weeks = np.r_[[[-1, -1, NO_WEEK]], self.hours].T
        hour = np.searchsorted(opens, _sort_keys(people, latest), "right") - 1
        return np.where(_sort_keys(people, earliest) < closes[hour], weeks[hour], NO_WEEK)

    def _zone_visits(self, clock: Clock) -> Iterator[tuple[int, str, int, int]]:
        """Each participant's number, with a zone and the instants between which they were in it."""
        visits: dict[str | None, list[tuple[int, str]]] = {}
        if clock.intervals is not None:
            known = clock.intervals.select("participant", pl.col("start").dt.epoch("ms"), "zone")
            for code, start, zone in known.sort("start").rows():
                visits.setdefault(code, []).append((start, zone))
        for number, code in enumerate([None, *self._numbers]):
            own = visits.get(code, [(0, clock.zone or "UTC")])
            bounds = [-FAR, *(start for start, _ in own[1:]), FAR]
            yield from ((number, zone, bounds[n], bounds[n + 1]) for n, (_, zone) in enumerate(own))

    def _zone_offsets(self, zone: str) -> tuple[np.ndarray, np.ndarray]:
        """The instants from which each of a zone's offsets holds, and the offsets."""
        changes, _ = _changes(zone, self._first, self._last)
        return np.r_[-FAR, changes], _offsets_at(zone, np.r_[self._first, changes])

    def _zone_weekly_hours(self, zone: str) -> tuple[np.ndarray, np.ndarray]:
        """The wall-clock times at which the hour that a zone skips in spring opens and closes, every week."""
        changes, steps = _changes(zone, self._first - YEAR_MS, self._last + YEAR_MS)
        changes, steps = changes[steps > 0], steps[steps > 0]
        distance = np.maximum(np.maximum(self._first - changes, changes - self._last), 0)
        is_nearest = distance == distance.min(initial=FAR)
        changes, steps = changes[is_nearest], steps[is_nearest]
        phases = (changes + _offsets_at(zone, changes) - steps) % WEEK_MS
        weeks = np.arange(self._first // WEEK_MS, self._last // WEEK_MS + 1)[:, None] * WEEK_MS
        return (weeks + phases).ravel(), (weeks + phases + steps).ravel()


def _sort_keys(people: np.ndarray | int, times: np.ndarray | int) -> np.ndarray:
    return people * 2 * FAR + np.clip(times, -FAR, FAR - 1) + FAR


def _offsets_at(zone: str, instants: np.ndarray) -> np.ndarray:
    """A zone's offset from UTC at each instant, in milliseconds."""
    local = Clock(zone).local(pl.Series("time", instants, pl.Int64).cast(TIME).to_frame())
    return local.dt.epoch("ms").to_numpy() - instants


def _changes(zone: str, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """The instants at which a zone's clocks were changed, and by how much."""
    days = np.arange(first // DAY_MS, last // DAY_MS + 2) * DAY_MS
    changed = days[:-1][np.diff(_offsets_at(zone, days)) != 0]
    minutes = (changed[:, None] + np.arange(MINUTE_MS, DAY_MS + 1, MINUTE_MS)).ravel()
    steps = _offsets_at(zone, minutes) - _offsets_at(zone, minutes - MINUTE_MS)
    is_change = (steps != 0) & (first < minutes) & (minutes <= last)
    return minutes[is_change], steps[is_change]
