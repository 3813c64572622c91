"""Kernels that pick the trustworthy fixes of one participant, given in order of time."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from mdf._utils.units import MINUTE_MS
from mdf.places.settings import ASSUMED_ACCURACY
from mdf.places.sphere import distance, is_on_earth

NO_TIME = np.iinfo(np.int64).min
STALE = 10 * MINUTE_MS


@register_jitable
def is_usable(lat: float, lon: float, accuracy: float, vaguest: float) -> bool:
    """Whether a fix gives a position. A negative accuracy marks an invalid one, and NaN is not stated."""
    return is_on_earth(lat, lon) and not (accuracy < 0 or accuracy > vaguest)


@njit(cache=True, nogil=True)
def date_fixes(time: np.ndarray, taken: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> None:
    """Move each last-known fix back to when it was `taken`. One that tells nothing new gets NO_TIME."""
    # If even the freshest of many fixes is old, the receiver's clock is off.
    skew, changes = -(NO_TIME + 1), 0
    for row in range(len(time)):
        if taken[row] > 0:
            skew = min(skew, time[row] - taken[row])
            changes += row > 0 and taken[row] != taken[row - 1]
    if skew < STALE or changes < 10:
        skew = 0
    previous = NO_TIME
    for row in range(len(time)):
        logged, age = time[row], time[row] - taken[row] - skew
        if taken[row] > 0 and age > MINUTE_MS:
            if row and taken[row] == taken[row - 1] and lat[row] == lat[row - 1] and lon[row] == lon[row - 1]:
                time[row] = NO_TIME
            elif row and logged - age > previous:
                time[row] = logged - age
            elif age > STALE:
                time[row] = NO_TIME
        previous = logged


@njit(cache=True, nogil=True)
def screen(time: np.ndarray, lat: np.ndarray, lon: np.ndarray, accuracy: np.ndarray, vaguest: float) -> int:
    """Move the sound fixes to the front, one per instant. Returns how many."""
    count = 0
    for row in range(len(time)):
        error = accuracy[row] if accuracy[row] > 0 else ASSUMED_ACCURACY
        if not is_usable(lat[row], lon[row], accuracy[row], vaguest) or time[row] == NO_TIME:
            continue
        if count and time[row] == time[count - 1]:
            # Of two fixes at one instant the one nearer the last wins, in whatever order they came.
            held, last = count - 1, max(count - 2, 0)
            new = distance(lat[last], lon[last], lat[row], lon[row]) if held else 0.0
            old = distance(lat[last], lon[last], lat[held], lon[held]) if held else 0.0
            if (new, error, lat[row], lon[row]) >= (old, accuracy[held], lat[held], lon[held]):
                continue
            count -= 1
        if count < row:
            time[count], lat[count], lon[count] = time[row], lat[row], lon[row]
        accuracy[count], count = error, count + 1
    return count
