"""Finding the timers that ignore a change of the clocks, and would show its date.

One that fires every 24 hours logs at 08:00 until the change and at 09:00 from then on, which shows the day.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, MINUTE_MS, WEEK_MS
from mdf.publishing.times.clock_changes import ClockChanges
from mdf.study.reader import StudyReader

CYCLES = 10  # of a timer are looked at on each side of a change
FEWEST_CYCLES = 4  # are needed on one side to recognise a timer
FIRING_MS = 30_000  # the rows of one half minute are one firing
CLEAR = 8  # how many times the jitter a step must be, to be seen


def offsets_without_steps(study: StudyReader, name: str, changes: ClockChanges) -> np.ndarray:
    """Each period's offset for a table: the true one, unless that would show a step in a timer."""
    steps, slips = changes.steps(changes.offset), np.zeros_like(changes.offset)
    for instant in np.unique(changes.since[changes.is_change]).tolist():
        periods = np.flatnonzero(changes.is_change & (changes.since == instant))
        everyone = [np.empty(0, np.int64)]
        for person, times in _firings(study, name, changes, instant):
            for period in periods[changes.person[periods] == person]:
                slips[period] = _slip(times, steps[period])
                everyone.append(_distinct(_nearest_days(times) // MINUTE_MS) * MINUTE_MS)
        # A server's timer is everyone's, also of those who have no rows on one side of the change.
        if _ignores(_nearest_days(np.unique(np.concatenate(everyone))), DAY_MS, steps[periods[0]]):
            return changes.steady_offset
    return changes.offset - _accumulated(changes, slips)


def _firings(
    study: StudyReader, name: str, changes: ClockChanges, instant: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Each participant's number, and the sorted times of their rows near `instant`, counted from it."""
    time = pl.col(study.schema(name).time_column or "").dt.epoch("ms")
    is_near = pl.col("time").is_between(instant - CYCLES * WEEK_MS, instant + CYCLES * WEEK_MS)
    for batch in study.batches(name):
        rows = study.stored(name, batch).select("participant", time=time).collect()
        rows = rows.filter(is_near)
        people, times = changes.people(rows), rows["time"].to_numpy()
        starts = np.flatnonzero(_is_first(people))
        for start, end in pairwise([*starts, len(people)]):
            own = np.sort(times[start:end], kind="stable")  # which is quick if they are in order
            yield people[start], own[_is_first(own // FIRING_MS)] - instant


def _is_first(values: np.ndarray) -> np.ndarray:
    """Which values differ from the one before."""
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return is_first


def _distinct(in_order: np.ndarray) -> np.ndarray:
    return in_order[_is_first(in_order)]


def _slip(times: np.ndarray, step: int) -> int:
    """How far a change of the clocks at time 0 moves the phase of a timer that fires at these times."""
    change = int(np.searchsorted(times, 0))
    nearest = times[max(change - CYCLES, 0) : change + CYCLES]
    if len(nearest) > FEWEST_CYCLES:
        waits = np.diff(nearest)
        period = int(np.median(waits))
        is_regular = np.mean(np.abs(waits - period) <= period / 20) >= 0.6
        slip = step - period * round(step / period)
        if is_regular and abs(slip) >= MINUTE_MS and _ignores(nearest, period, slip):
            return slip
    return step if _ignores(_nearest_days(times), DAY_MS, step) else 0


def _nearest_days(times: np.ndarray) -> np.ndarray:
    """Those of the sorted `times` that lie on the nearest days with rows, on each side of time 0."""
    days = times // DAY_MS
    distinct = _distinct(days)
    nearest = np.r_[distinct[distinct < 0][-CYCLES:], distinct[distinct >= 0][:CYCLES]]
    return times[(nearest[0] <= days) & (days <= nearest[-1])] if len(times) else times


def _ignores(times: np.ndarray, period: int, step: int) -> bool:
    """Whether these times keep one phase across time 0, so sharply that a `step` in it would be seen."""
    before, after = times[times < 0], times[times >= 0]
    if not (len(before) and len(after)):
        return False
    many, few, step = (before, after, step) if len(before) >= len(after) else (after, before, -step)
    _, cycle = np.unique((many - many[0] + period // 2) // period, return_inverse=True)
    if cycle.max() + 1 < FEWEST_CYCLES:
        return False

    def apart(these: np.ndarray, those: np.ndarray, quantile: float = 0.5) -> float:
        """How far `these` times lie from the nearest of `those`, in phase."""
        phases = np.sort(those % period)
        phases, own = np.r_[phases[-1] - period, phases, phases[0] + period], these % period
        later = np.searchsorted(phases, own)
        return float(np.quantile(np.minimum(phases[later] - own, own - phases[later - 1]), quantile))

    if (moved := apart(many + step, many)) <= abs(step) / 5:
        return False
    odd, even = many[cycle % 2 == 1], many[cycle % 2 == 0]
    jitter = max(apart(odd, even, 0.75), apart(even, odd, 0.75))
    return moved > CLEAR * jitter and 4 * apart(few, many) < apart(few + step, many)


def _accumulated(changes: ClockChanges, slips: np.ndarray) -> np.ndarray:
    """Each person's slips added up. The middle of the study keeps its true local time."""
    total = np.cumsum(slips)
    return total - total[changes.period_of(changes.person, np.full_like(total, changes.middle))]
