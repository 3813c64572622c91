"""Running counts of one participant's apps under a condition, such as the hour or the previous app."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from mdf._utils.units import DAY_MS, HOUR_MS
from mdf.features.app_log import AppLog, AppSets, context_codes_of, local_times_of, times_of

_HASH_MULTIPLIER = np.int64(0x5851F42D4C957F2D)

# A condition gives each moment a whole number, which must be known before that moment.
Condition = Callable[[np.ndarray], np.ndarray]


def always(moments: np.ndarray) -> np.ndarray:
    return np.zeros(len(moments), np.int64)


def hour(moments: np.ndarray) -> np.ndarray:
    return local_times_of(moments) % DAY_MS // HOUR_MS


def place(moments: np.ndarray) -> np.ndarray:
    return context_codes_of(moments)[:, 0]


def home_or_work(moments: np.ndarray) -> np.ndarray:
    return context_codes_of(moments)[:, 1]


def both(first: Condition, second: Condition) -> Condition:
    return lambda moments: _hashed(first(moments)) + second(moments)


@dataclass(frozen=True, eq=False)
class Launches:
    """A log's distinct `times`. Apps that share a time have no order, so together they make one symbol."""

    times: np.ndarray
    symbols: np.ndarray

    @classmethod
    def of(cls, log: AppLog) -> "Launches":
        times, firsts = np.unique(times_of(log.uses), return_index=True)
        return cls(times, np.add.reduceat(_hashed(log.apps), firsts))

    def only(self, is_kept: np.ndarray) -> "Launches":
        return Launches(self.times[is_kept], self.symbols[is_kept])

    def latest(self, moments: np.ndarray, back: int = 0) -> np.ndarray:
        """The last symbol before each moment, or the one so many places `back` from that. 0 is none."""
        earlier = self.times.searchsorted(times_of(moments))
        return np.append(0, self.symbols)[np.maximum(earlier - back, 0)]

    def idle_seconds(self, moments: np.ndarray) -> np.ndarray:
        """The time from the last launch before each moment."""
        times = times_of(moments)
        return (times - np.append(0, self.times)[self.times.searchsorted(times)]) / 1000

    def idle_bin(self, moments: np.ndarray) -> np.ndarray:
        """`idle_seconds` in bins that double in width, from 15 seconds up to a day."""
        return np.log2(1 + np.minimum(self.idle_seconds(moments), 86_400) / 15).astype(np.int64)


@dataclass(frozen=True, eq=False)
class AppCounter:
    """Counts, at each of some `moments`, the apps of the strictly earlier occasions in a `history`."""

    history: tuple[np.ndarray, AppSets]  # the moment of each occasion, and its apps
    moments: np.ndarray
    apps: np.ndarray  # ascending. The results have a column for each
    memory: float = np.inf  # the occasions under one condition after which a count has faded to 1/e

    def counts(self, condition: Condition) -> tuple[np.ndarray, np.ndarray]:
        """How often each app was used, and on how many occasions, when the condition was as it is now."""
        occasion_moments, used = self.history
        keys = np.ascontiguousarray(condition(occasion_moments))
        asked_keys = np.ascontiguousarray(condition(self.moments))
        counts = np.empty((len(asked_keys), len(self.apps)), np.float32)
        occasions = np.empty((len(asked_keys), 1), np.float32)
        _count(
            keys=keys,
            times=times_of(occasion_moments).copy(),
            order=np.argsort(keys, kind="stable"),
            asked_keys=asked_keys,
            asked_times=times_of(self.moments).copy(),
            asked_order=np.argsort(asked_keys, kind="stable"),
            first_members=used.rows.searchsorted(np.arange(used.count + 1)),
            member_columns=self.apps.searchsorted(used.apps),
            decay=float(np.exp(-1 / self.memory)),
            running=np.zeros(len(self.apps)),
            counts=counts,
            occasions=occasions,
        )
        return counts, occasions

    def rates(self, conditions: Sequence[Condition], strength: float, prior: Any = 0.0) -> np.ndarray:
        """Each app's probability under the last of the `conditions`.

        The rate under each condition is the prior of the next, and counts as `strength` occasions there.
        """
        for condition in conditions:
            counts, occasions = self.counts(condition)
            prior = (counts + strength * prior) / (occasions + strength)
        return prior


@njit(cache=True, error_model="numpy")
def _count(
    keys: np.ndarray,
    times: np.ndarray,
    order: np.ndarray,
    asked_keys: np.ndarray,
    asked_times: np.ndarray,
    asked_order: np.ndarray,
    first_members: np.ndarray,
    member_columns: np.ndarray,
    decay: float,
    running: np.ndarray,
    counts: np.ndarray,
    occasions: np.ndarray,
) -> None:
    """Fill in `counts` and `occasions`, walking the history and the moments in order of key and time."""
    # Later occasions weigh more, which fades the earlier ones without a pass over every app.
    total, weight, done = 0.0, 1.0, 0
    for position in range(len(asked_order)):
        row = asked_order[position]
        key = asked_keys[row]
        if position and key != asked_keys[asked_order[position - 1]]:
            total, weight = 0.0, 1.0
            for column in range(len(running)):
                running[column] = 0.0
        while done < len(order) and (keys[order[done]], times[order[done]]) < (key, asked_times[row]):
            earlier = order[done]
            done += 1
            if keys[earlier] == key:
                weight /= decay
                total += weight
                for member in range(first_members[earlier], first_members[earlier + 1]):
                    running[member_columns[member]] += weight
                if weight > 1e100:  # rescale, long before it would overflow
                    for column in range(len(running)):
                        running[column] /= weight
                    total, weight = total / weight, 1.0
        for column in range(len(running)):
            counts[row, column] = running[column] / weight
        occasions[row, 0] = total / weight


def _hashed(numbers: np.ndarray) -> np.ndarray:
    """Hashes whose sums tell sets of numbers apart."""
    mixed = (numbers + 2) * _HASH_MULTIPLIER
    return (mixed ^ (mixed >> 29)) * _HASH_MULTIPLIER
