"""Episodes from a log of changes: the times for which the screen was on, or a device was connected."""

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS, SECOND_MS
from mdf.features.declaration import intervals_of
from mdf.features.engine.sensing import SensorLogs
from mdf.study.logs.silence import LONGEST_HOLD, OUTAGE
from mdf.study.timeline import Integers, Mask, Spans, Timeline

# In a log that tells unlocks apart, a screen that comes on again this much later had gone off in between.
LONGEST_REPEAT_WITH_UNLOCKS = 5 * MINUTE_MS
SAME_UNLOCK = 2 * SECOND_MS  # two unlocks that are this close are one, which was logged twice


def episodes_by_phone(
    logs: SensorLogs, changes: pl.DataFrame, longest: int, longest_repeat: int, present: Integers | None
) -> pl.DataFrame:
    """`at` and `end` of each time that a phone's ranked `changes` were `on`, and whether that `is_complete`.

    A second `on` continues an episode if it comes within `longest_repeat` and is no second unlock. Otherwise
    an `off` was lost at some time before the `end`, and the episode is incomplete. So is one that is longer
    than `longest`. The log's last `on` holds until the phone goes off or until its person's `present`, if
    that is given.
    """
    phones = changes.partition_by("rank") if "rank" in changes.columns and changes.height else [changes]
    found = pl.concat(_of_one_phone(logs, rows, longest_repeat, present) for rows in phones)
    length = pl.col("end") - pl.col("at")
    found = found.with_columns(pl.col("is_complete") & (length <= longest)).filter(length > 0)
    return found.sort("at") if len(phones) > 1 else found


def complete_episodes(by_phone: pl.DataFrame) -> pl.DataFrame:
    """The complete ones of `episodes_by_phone`, joined where a participant's phones were on together."""
    complete = by_phone.filter("is_complete")
    return intervals_of(Spans.of(complete["at"].to_numpy(), complete["end"].to_numpy()))


def _of_one_phone(
    logs: SensorLogs, changes: pl.DataFrame, longest_repeat: int, present: Integers | None
) -> pl.DataFrame:
    at, on = changes["at"].to_numpy(), changes["on"].to_numpy()
    instants = np.flatnonzero(np.diff(at, prepend=-1))
    at, on = at[instants], np.logical_and.reduceat(on, instants)  # within one instant, off wins
    has_next = ~Timeline.is_last(at)
    next_at, next_on = _next(at), _next(on)
    continues = on & has_next & next_on & (next_at - at <= longest_repeat)
    if "unlocked" in changes.columns and changes["unlocked"].count():
        tells_unlock = np.logical_or.reduceat(changes["unlocked"].is_not_null().to_numpy(), instants)
        unlocked = np.logical_or.reduceat(changes["unlocked"].fill_null(False).to_numpy(), instants)
        continues &= _next(unlocked | ~tells_unlock) | (next_at - at <= LONGEST_REPEAT_WITH_UNLOCKS)
        continues &= ~_next(_is_second_unlock(at, unlocked, begins=~_previous(continues)))
    start = at[on & ~_previous(continues)]
    last = np.flatnonzero(on & ~continues)  # each episode's last `on`
    at, has_next = at[last], has_next[last]

    off = logs.off()
    goes_off = off.where(off.lengths > OUTAGE).next_start(at)
    end_of_time = Timeline.end(at)
    open_end = end_of_time if present is None else present[Timeline.person(at)]
    end = np.minimum(np.where(has_next, next_at[last], open_end), goes_off)
    is_complete = np.where(has_next, ~next_on[last], (end - at <= LONGEST_HOLD) & (end < end_of_time))
    return pl.DataFrame({"at": start, "end": end, "is_complete": is_complete})


def _is_second_unlock(at: Integers, unlocked: Mask, begins: Mask) -> Mask:
    """The unlocks that follow another with the screen on throughout, or the rows that lit it for them."""
    row = np.arange(len(at))
    previous_unlock = np.r_[-1, np.maximum.accumulate(np.where(unlocked, row, -1))[:-1]]
    episode_start = np.maximum.accumulate(np.where(begins, row, 0))
    is_second = unlocked & (previous_unlock >= episode_start) & (at - at[previous_unlock] > SAME_UNLOCK)
    lights_for_second = ~unlocked & _next(is_second) & (_next(at) - at <= MINUTE_MS)
    return lights_for_second | (is_second & ~_previous(lights_for_second))


def _next(values: np.ndarray) -> np.ndarray:
    return np.roll(values, -1)


def _previous(values: np.ndarray) -> np.ndarray:
    return np.roll(values, 1)
