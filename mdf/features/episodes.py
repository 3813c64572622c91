"""Episodes from a log of changes, such as the screen's."""

import numpy as np
import polars as pl

from mdf.features.data import SAMPLERS, Data
from mdf.study.timeline import LANE, Spans
from mdf.units import DAY_MS, HOUR_MS

OUTAGE = HOUR_MS  # with every sampling sensor silent for longer, the phone was off


def episodes(data: Data, changes: pl.DataFrame, longest: int, longest_repeat: int) -> pl.DataFrame:
    """`at`, `end` of the time that any of a participant's phones was `on`, from sorted `changes`.

    A second `on` continues an episode if it comes within `longest_repeat`; otherwise an `off` was lost.
    An episode that is longer than `longest`, or whose end is unknown, is left out.
    """
    phones = changes.partition_by("rank") if "rank" in changes.columns else [changes]
    spans = Spans.union(
        *(_of_one_phone(data, rows, longest, longest_repeat) for rows in phones if rows.height)
    )
    return pl.DataFrame({"at": spans.start, "end": spans.end})


def _of_one_phone(data: Data, changes: pl.DataFrame, longest: int, longest_repeat: int) -> Spans:
    at, on = changes["at"].to_numpy(), changes["on"].to_numpy()
    firsts = np.flatnonzero(np.diff(at, prepend=-1))
    at, on = at[firsts], np.logical_and.reduceat(on, firsts)  # within one instant, off wins
    has_next = np.r_[at[1:] // LANE == at[:-1] // LANE, False]
    next_at, next_on = np.roll(at, -1), np.roll(on, -1)
    continues = on & has_next & next_on & (next_at - at <= longest_repeat)
    start, last = at[on & ~np.roll(continues, 1)], np.flatnonzero(on & ~continues)

    sampled = data.sensed(SAMPLERS)
    running = Spans.of(sampled.start, sampled.end + OUTAGE)
    stop = np.r_[running.end - OUTAGE, 0][np.searchsorted(running.end, at[last], "right")]
    is_watched = sampled.holds(at[last])
    end = np.where(has_next[last] & ~next_on[last], next_at[last], at[last])
    end = np.where(is_watched & (end > stop + OUTAGE), stop, end)
    present = at[last] if data.horizon is None else data.horizon[at[last] // LANE]
    present = np.where(is_watched, stop, present)
    # The log's last change holds to the present, unless that is so long that the log has stopped.
    end = np.where(~has_next[last] & (present - at[last] <= DAY_MS), present, end)
    return Spans(start, end).where((end > start) & (end - start <= longest))
