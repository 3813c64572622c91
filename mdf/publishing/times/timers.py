"""Finding the timers that ignore a change of the clocks, and would show its date.

One that fires every 24 hours logs at 08:00 until the change and at 09:00 from then on, which shows the day.
"""

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, MINUTE_MS, WEEK_MS
from mdf.publishing.times.clock_changes import ClockChanges
from mdf.schema import TIME
from mdf.study.reader import StudyReader

CYCLES = 10  # of a timer are looked at on each side of a change
FEWEST_CYCLES = 4  # are needed on one side to recognise a timer
CLEAR = 8  # how many times the jitter a step must be, to be seen


def offsets_without_steps(study: StudyReader, name: str, changes: ClockChanges) -> np.ndarray:
    """Each period's offset for a table: the true one, unless that would show a step in a timer."""
    steps, slips = changes.steps(changes.offset), np.zeros_like(changes.offset)
    time = pl.col(study.schema(name).time_column or "")
    for instant in np.unique(changes.since[changes.is_change]).tolist():
        periods = np.flatnonzero(changes.is_change & (changes.since == instant))
        first, last = (pl.lit(instant + side * CYCLES * WEEK_MS).cast(TIME) for side in (-1, 1))
        everyone = [np.empty(0, np.int64)]
        for batch in study.batches(name):
            rows = study.stored(name, batch).filter(time.is_between(first, last))
            # Rows of one half minute are one firing.
            firings = rows.group_by("participant", tick=time.dt.truncate("30s")).agg(
                time.min().dt.epoch("ms")
            )
            for own in firings.drop("tick").collect().partition_by("participant"):
                for period in periods[changes.person[periods] == changes.people(own.head(1))[0]]:
                    times = np.sort(own.to_series(1).to_numpy()) - instant
                    slips[period] = _slip(times, steps[period])
                    everyone.append(np.unique(_nearest_days(times) // MINUTE_MS) * MINUTE_MS)
        # A server's timer is everyone's, also of those who have no rows on one side of the change.
        if _ignores(_nearest_days(np.unique(np.concatenate(everyone))), DAY_MS, steps[periods[0]]):
            return changes.steady_offset
    return changes.offset - _accumulated(changes, slips)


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
    """The times on those days with rows that are nearest to time 0, on each side."""
    days = np.unique(times // DAY_MS)
    return times[np.isin(times // DAY_MS, np.r_[days[days < 0][-CYCLES:], days[days >= 0][:CYCLES]])]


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
