"""Episodes from a log of changes, such as the screen's."""

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS, SECOND_MS
from mdf.features.data import Data
from mdf.study.logs.silence import LONGEST_HOLD, OUTAGE
from mdf.study.timeline import LANE, Integers, Mask, Spans

# A screen that comes on again this much later had gone off in between, in a log that tells unlocks apart.
LONGEST_REPEAT_WITH_UNLOCKS = 5 * MINUTE_MS
SAME_UNLOCK = 2 * SECOND_MS


def stretches(
    data: Data, changes: pl.DataFrame, longest: int, longest_repeat: int, present: Integers | None
) -> pl.DataFrame:
    """`at` and `end` of each time that a phone was `on`, from sorted `changes`, and if that `is_whole`.

    A second `on` continues a stretch if it comes within `longest_repeat`, and is no second unlock. Otherwise
    an `off` was lost, some time before the `end`. One that is longer than `longest` has lost its `off` too.
    The log's last `on` holds until the phone goes off or, if that is given, its participant's `present`.
    """
    phones = changes.partition_by("rank") if "rank" in changes.columns and changes.height else [changes]
    found = pl.concat(_of_one_phone(data, rows, longest_repeat, present) for rows in phones)
    length = pl.col("end") - pl.col("at")
    found = found.with_columns(pl.col("is_whole") & (length <= longest)).filter(length > 0)
    return found.sort("at") if len(phones) > 1 else found


def episodes(found: pl.DataFrame) -> pl.DataFrame:
    """`at` and `end` of the time that any of a participant's phones was on, in the whole `stretches`."""
    whole = found.filter("is_whole")
    spans = Spans.of(whole["at"].to_numpy(), whole["end"].to_numpy())
    return pl.DataFrame({"at": spans.start, "end": spans.end})


def _of_one_phone(
    data: Data, changes: pl.DataFrame, longest_repeat: int, present: Integers | None
) -> pl.DataFrame:
    at, on = changes["at"].to_numpy(), changes["on"].to_numpy()
    firsts = np.flatnonzero(np.diff(at, prepend=-1))
    at, on = at[firsts], np.logical_and.reduceat(on, firsts)  # within one instant, off wins
    has_next = np.diff(at // LANE, append=-1) == 0
    next_at, next_on = np.roll(at, -1), np.roll(on, -1)
    continues = on & has_next & next_on & (next_at - at <= longest_repeat)
    if "unlocked" in changes.columns and changes["unlocked"].count():
        told, unlocked = (
            np.logical_or.reduceat(flag.to_numpy(), firsts)
            for flag in (changes["unlocked"].is_not_null(), changes["unlocked"].fill_null(False))
        )
        continues &= np.roll(unlocked | ~told, -1) | (next_at - at <= LONGEST_REPEAT_WITH_UNLOCKS)
        continues &= ~np.roll(_is_second_unlock(at, unlocked, ~np.roll(continues, 1)), -1)
    start, last = at[on & ~np.roll(continues, 1)], np.flatnonzero(on & ~continues)
    at, has_next = at[last], has_next[last]

    off = data.off()
    stop = off.where(off.end - off.start > OUTAGE).next_start(at)
    lane_end = (at // LANE + 1) * LANE
    end = np.where(has_next, next_at[last], lane_end if present is None else present[at // LANE])
    end = np.minimum(end, stop)
    is_whole = np.where(has_next, ~next_on[last], (end - at <= LONGEST_HOLD) & (end < lane_end))
    return pl.DataFrame({"at": start, "end": end, "is_whole": is_whole})


def _is_second_unlock(at: Integers, unlocked: Mask, begins: Mask) -> Mask:
    """Unlocks that follow another with the screen on throughout, or the rows that lit the screen for them."""
    row = np.arange(len(at))
    earlier = np.r_[-1, np.maximum.accumulate(np.where(unlocked, row, -1))[:-1]]
    since = np.maximum.accumulate(np.where(begins, row, 0))
    is_second = unlocked & (earlier >= since) & (at - at[earlier] > SAME_UNLOCK)
    lit_up = ~unlocked & np.roll(is_second, -1) & (np.roll(at, -1) - at <= MINUTE_MS)
    return lit_up | (is_second & ~np.roll(lit_up, 1))
