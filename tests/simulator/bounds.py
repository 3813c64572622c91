"""What a statistic can be, when each of its values is known only within bounds. Nothing here uses mdf."""

from dataclasses import dataclass
from itertools import product

import numpy as np

STATISTICS = {"mean": np.mean, "median": np.median, "min": np.min, "max": np.max}


@dataclass(frozen=True)
class Range:
    """A feature's right values. With `low` above `high` there is none, and it must be null."""

    low: float
    high: float
    may_be_null: bool = False

    def allows(self, value):
        if value is None:
            return self.may_be_null
        rounding = 1e-5 * abs(value) + 1e-12  # some columns are stored as 32-bit floats
        return self.low - rounding <= value <= self.high + rounding

    def widened(self, by):
        return Range(self.low - by, self.high + by, self.may_be_null)

    def mapped(self, rising):
        return Range(rising(self.low), rising(self.high), self.may_be_null)


NULL = Range(np.inf, -np.inf, may_be_null=True)
ANYTHING = Range(-np.inf, np.inf, may_be_null=True)  # this day cannot judge the feature


def exactly(value):
    return NULL if value is None else Range(value, value)


@dataclass(frozen=True)
class Values:
    """Each lies from its `low` to its `high`. One that is not `sure` may also be missing altogether."""

    low: np.ndarray
    high: np.ndarray
    sure: np.ndarray

    @classmethod
    def exact(cls, values, sure=True):
        values = np.asarray(values, float)
        return cls(values, values, np.broadcast_to(sure, values.shape))

    def __getitem__(self, which):
        return Values(self.low[which], self.high[which], self.sure[which])

    def count(self):
        return Range(self.sure.sum(), len(self.sure))

    def sum(self):
        return Range(self.low[self.sure].sum(), self.high.sum())

    def statistic(self, name):
        if not self.sure.any():
            return ANYTHING if len(self.sure) else NULL
        if name == "std":
            return self._std()
        mirrored = STATISTICS[{"min": "max", "max": "min"}.get(name, name)]
        return Range(_least(STATISTICS[name], self.low, self.sure), -_least(mirrored, -self.high, self.sure))

    def statistics(self, prefix):
        return {f"{prefix}_{name}": self.statistic(name) for name in (*STATISTICS, "std")}

    def nth_largest(self, n):
        low, high = (np.sort(np.r_[values, np.zeros(n)]) for values in (self.low * self.sure, self.high))
        return Range(low[-n], high[-n])

    def of_each_corner(self, function):
        """The range of a smooth function of a few amounts, over the ends and middles of their bounds."""
        low = self.low * self.sure
        found = [
            function(np.array(v)) for v in product(*zip(low, (low + self.high) / 2, self.high, strict=True))
        ]
        return Range(min(found), max(found))

    def _std(self):
        """Errors move a standard deviation by their root mean square at most. More values add squares."""
        sure, every = self.sure.sum(), len(self.sure)
        if sure < 2:
            return ANYTHING if every > 1 else NULL
        middle = (self.low + self.high) / 2
        squares = (middle - middle[self.sure].mean()) ** 2
        error = np.sqrt((((self.high - self.low) / 2) ** 2).sum() / (sure - 1))
        least, most = squares[self.sure].sum() / (every - 1), squares.sum() / (sure - 1)
        return Range(np.sqrt(least), np.sqrt(most)).widened(error)


def _least(statistic, values, sure):
    """The lowest statistic of the `sure` values and any others. Only those below it can lower it."""
    least = statistic(values[sure])
    for _ in range(4):
        least = min(least, statistic(values[sure | (values <= least)]))
    return least


def entropy(amounts):
    shares = amounts[amounts > 0] / amounts.sum()
    return -(shares * np.log(shares)).sum()


def windows(series, before, after=0):
    """A row per minute, with the values from so many minutes `before` it to so many `after`."""
    padded = np.pad(series, (before, after), mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, before + after + 1)


def runs(series):
    """The first index of each run of equal values, and the index after it."""
    start = np.flatnonzero(np.r_[True, series[1:] != series[:-1]])
    return start, np.r_[start[1:], len(series)]
