"""Random draws inside compiled kernels, from a state that the caller carries."""

import numpy as np
from numba import njit


@njit(cache=True, inline="always")
def uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """SplitMix64: the next state, and a number from 0 to below 1."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@njit(cache=True, inline="always")
def first_above(ascending: np.ndarray, start: int, stop: int, value: float) -> int:
    """The first place from `start` to before `stop` that holds more than `value`, or else the last."""
    place, size = np.int64(start), np.int64(stop - start)
    while size > 1:
        half = size >> 1
        place += half * (ascending[np.uint64(place + half - 1)] <= value)  # no branch to mispredict
        size -= half
    return int(place)
