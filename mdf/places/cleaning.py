"""Kernels that pick the trustworthy fixes of one participant, given in order of time."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from mdf.places.settings import ASSUMED_ACCURACY
from mdf.places.sphere import distance, is_on_earth, is_within
from mdf.units import HOUR_MS, MINUTE_MS

NO_TIME = np.iinfo(np.int64).min
STALE = 10 * MINUTE_MS
JUMP, RETURN = 500.0, 200.0  # m: a step that may be a jump, and how near its origin a lone one comes back
ON_FOOT, ON_LAND, IN_THE_AIR = 2.5, 70.0, 350.0  # m/s, at most
FEW, LOOK_AHEAD = 3, 1000  # fixes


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
        if not is_on_earth(lat[row], lon[row]) or time[row] == NO_TIME or accuracy[row] > vaguest:
            continue
        if count and time[row] == time[count - 1]:
            # Of two fixes at one instant the one nearer the last wins, in whatever order they came.
            held, last = count - 1, max(count - 2, 0)
            new = distance(lat[last], lon[last], lat[row], lon[row]) if held else 0.0
            old = distance(lat[last], lon[last], lat[held], lon[held]) if held else 0.0
            if (new, error, lat[row], lon[row]) >= (old, accuracy[held], lat[held], lon[held]):
                continue
            count -= 1
        time[count], lat[count], lon[count], accuracy[count] = time[row], lat[row], lon[row], error
        count += 1
    return count


@njit(cache=True, nogil=True)
def drop_jumps(time: np.ndarray, lat: np.ndarray, lon: np.ndarray, accuracy: np.ndarray) -> int:
    """Move the fixes that are no part of a jump to the front. Returns how many."""
    count = len(time)
    kept = steady = row = 0  # `steady` counts the fixes kept since the last impossible step
    while row < count:
        if kept and not is_within(lat[kept - 1], lon[kept - 1], lat[row], lon[row], JUMP):
            speed = _speed(time, lat, lon, kept - 1, row)
            after = _end_of_jump(time, lat, lon, kept - 1, row, speed, steady)
            if after > row:
                row = after
                continue
            if speed > IN_THE_AIR and kept <= FEW and kept < count - row:
                kept = 0  # the track began with a jump
            if speed > ON_LAND:
                steady = 0
        time[kept], lat[kept], lon[kept], accuracy[kept] = time[row], lat[row], lon[row], accuracy[row]
        kept, steady, row = kept + 1, steady + 1, row + 1
    return kept


@register_jitable
def _speed(time: np.ndarray, lat: np.ndarray, lon: np.ndarray, first: int, second: int) -> float:
    return 1000 * distance(lat[first], lon[first], lat[second], lon[second]) / (time[second] - time[first])


@register_jitable
def _end_of_jump(
    time: np.ndarray, lat: np.ndarray, lon: np.ndarray, origin: int, row: int, speed: float, steady: int
) -> int:
    """The first fix after a jump that starts at `row`, or `row` itself if that is a real move."""
    near = max(RETURN, distance(lat[origin], lon[origin], lat[row], lon[row]) / 4)
    patience = HOUR_MS if speed > ON_LAND else 2 * MINUTE_MS
    for back in range(row + 1, min(row + LOOK_AHEAD, len(time))):
        span = time[back - 1] - time[row]
        if back - row > FEW and (span > patience or back - row > steady):
            break
        missed_by = distance(lat[origin], lon[origin], lat[back], lon[back])
        if missed_by <= near:
            speed_back = _speed(time, lat, lon, back - 1, back)
            is_blip = span <= 2 * MINUTE_MS and missed_by <= RETURN and min(speed, speed_back) > ON_FOOT
            return back if is_blip or max(speed, speed_back) > ON_LAND else row
    left = len(time) - row
    return len(time) if speed > IN_THE_AIR and left <= FEW and left < steady else row
