"""Inputs beyond the minute itself: the past minutes, and the clock. Training and serving share this code."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mdf._utils.units import MINUTE_MS
from mdf.study.timeline import position, ranges
from mdf.tasks.splits import codes

PAST_MINUTES = 15
HARMONICS = 4  # of the day: enough to tell a mealtime from the hours around it
CLOCK_COLUMNS = 2 * HARMONICS + 1
SUMMED_AT_ONCE = 100_000  # rows, over all the windows of one step


def past_means(rows: pl.DataFrame, features: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
    """Each feature's mean over a row and the same `participant`'s rows of the 15 minutes before its `time`.

    Unknown values are passed over, and rows of one instant do not see each other. Any order will do.
    `wanted` numbers the rows to answer for; by default, all.
    """
    wanted = np.arange(rows.height) if wanted is None else wanted
    who = pl.Series(codes(rows["participant"])) if "participant" in rows else 0
    at = rows.select(position(pl.lit(who), pl.col("time"))).to_series().to_numpy()
    order, turns = np.argsort(at, kind="stable"), np.argsort(at[wanted], kind="stable")
    first, after = (
        at[order].searchsorted(at[wanted[turns]] - lag) for lag in (PAST_MINUTES * MINUTE_MS - 1, 0)
    )
    means = np.empty((len(wanted), features.shape[1]), np.float32)
    step = max(SUMMED_AT_ONCE // (1 + (after - first).max(initial=0)), 1)
    for start in range(0, len(wanted), step):
        part = slice(start, start + step)
        window, earlier = ranges(first[part], after[part])
        own = wanted[turns[part]]
        means[turns[part]] = _means(features, np.r_[window, : len(own)], np.r_[order[earlier], own])
    return means


def _means(features: np.ndarray, groups: np.ndarray, members: np.ndarray) -> np.ndarray:
    # Each group is summed afresh: a running sum would carry an outlier's rounding error into later minutes.
    used, column = np.unique(members, return_inverse=True)
    membership, values = csr_array((np.ones(len(members), np.float32), (groups, column))), features[used]
    is_known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return (membership @ np.where(is_known, values, np.float64(0))) / (membership @ is_known)


def clock_features(local: pl.Series) -> np.ndarray:
    """Waves of 24, 12, 8 and 6 hours, and whether it is the weekend, from wall-clock times."""
    hours = (local.dt.hour() + local.dt.minute() / 60).to_numpy()
    angles = np.outer(hours, np.arange(1, HARMONICS + 1) * np.pi / 12)
    is_weekend = (local.dt.weekday() > 5).to_numpy()
    return np.column_stack([np.sin(angles), np.cos(angles), is_weekend]).astype(np.float32)
