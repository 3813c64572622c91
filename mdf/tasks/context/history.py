"""Inputs beyond the minute itself: the past minutes, and the clock. Training and serving share this code."""

import numba
import numpy as np
import polars as pl

from mdf.tasks.splits import codes
from mdf.units import MINUTE_MS

PAST_MINUTES = 15
HARMONICS = 4  # of the day: enough to tell a mealtime from the hours around it
CLOCK_COLUMNS = 2 * HARMONICS + 1


def past_means(rows: pl.DataFrame, features: np.ndarray) -> np.ndarray:
    """Each feature's mean over a row and the same `participant`'s rows of the 15 minutes before its `time`.

    Unknown values are passed over, and rows of one instant do not see each other. Any order will do.
    """
    people = codes(rows["participant"]) if "participant" in rows else np.zeros(rows.height, np.int64)
    times = rows["time"].dt.epoch("ms").to_numpy()
    return _trailing_means(
        features, np.lexsort((times, people)), people.copy(), times.copy(), PAST_MINUTES * MINUTE_MS
    )


def clock_features(local: pl.Series) -> np.ndarray:
    """Waves of 24, 12, 8 and 6 hours, and whether it is the weekend, from wall-clock times."""
    hours = (local.dt.hour() + local.dt.minute() / 60).to_numpy()
    angles = np.outer(hours, np.arange(1, HARMONICS + 1) * np.pi / 12)
    is_weekend = (local.dt.weekday() > 5).to_numpy()
    return np.column_stack([np.sin(angles), np.cos(angles), is_weekend]).astype(np.float32)


@numba.njit(cache=True)
def _trailing_means(
    features: np.ndarray, order: np.ndarray, people: np.ndarray, times: np.ndarray, window: int
) -> np.ndarray:
    # Summed afresh for each row: a running sum would carry an outlier's rounding error into later minutes.
    means = np.empty(features.shape, np.float32)
    total, count = np.empty(features.shape[1]), np.empty(features.shape[1])
    for position, row in enumerate(order):
        total[:], count[:] = 0, 0
        for earlier in order[position::-1]:
            if people[earlier] != people[row] or times[earlier] <= times[row] - window:
                break
            if earlier == row or times[earlier] < times[row]:
                for column in range(len(total)):
                    value = features[earlier, column]
                    total[column] += 0 if np.isnan(value) else value
                    count[column] += not np.isnan(value)
        for column in range(len(total)):
            means[row, column] = total[column] / count[column] if count[column] else np.nan
    return means
