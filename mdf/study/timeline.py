"""One integer axis for everyone's time, and sets of intervals on it.

A position is a participant's number in its high bits and Unix milliseconds in the low ones. Participants lie
centuries apart, so nothing spans two of them, and one sort or binary search serves a whole batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mdf.schema import TIME

Integers = NDArray[np.int64]

LANE = 2**43  # milliseconds; each participant's stretch of the axis reaches the year 2248
LONG_RUN = 2_000  # rows


def number_among(participants: Sequence[str]) -> pl.Expr:
    """The number of each row's `participant`."""
    return pl.col("participant").cast(pl.Enum(participants)).to_physical()


def position(who: pl.Expr, time: pl.Expr) -> pl.Expr:
    return who.cast(pl.Int64) * LANE + time.dt.epoch("ms").clip(0, LANE - 1)


def instant_of(at: pl.Expr) -> pl.Expr:
    return (at & (LANE - 1)).cast(TIME)


def ranges(first: Integers, after: Integers) -> tuple[Integers, Integers]:
    """Every index from each `first` up to its `after`, as (which range, index)."""
    lengths = np.maximum(after - first, 0)
    which = np.repeat(np.arange(len(first)), lengths)
    return which, indices(first, lengths)


def indices(first: Integers, lengths: Integers) -> Integers:
    """Runs of consecutive numbers, end to end."""
    found = np.repeat(first - (np.cumsum(lengths) - lengths), lengths)
    found += np.arange(len(found))
    return found


def medians(who: Integers, values: Integers, lanes: int) -> Integers:
    """For each of `lanes`, the lower median of its `values`, which are not negative; 0 if it has none."""
    keys = np.sort(who * LANE + values)
    bounds = np.searchsorted(keys, np.arange(lanes + 1) * LANE)
    return np.append(keys, 0)[(bounds[:-1] + bounds[1:] - 1) // 2] % LANE * (np.diff(bounds) > 0)


def gathered(rows: pl.DataFrame, first: Integers, lengths: Integers) -> pl.DataFrame:
    """Runs of consecutive rows, end to end. Long ones are copied whole, and adjoining ones not at all."""
    if len(first) and (first[1:] == (first + lengths)[:-1]).all():
        return rows.slice(first[0], lengths.sum())
    if lengths.sum() > LONG_RUN * len(first):
        return pl.concat(map(rows.slice, first.tolist(), lengths.tolist()), rechunk=True)
    return rows[indices(first, lengths)]


def overlapping(start: Integers, end: Integers, low: Integers, high: Integers) -> tuple[Integers, Integers]:
    """For each window [low, high), the range of the intervals, sorted by start, that may reach into it."""
    reach = np.maximum(end, start + 1)
    if (reach[1:] < reach[:-1]).any():
        reach = np.maximum.accumulate(reach)
    return np.searchsorted(reach, low, "right"), np.searchsorted(start, high)


@dataclass(frozen=True, eq=False)
class Spans:
    """A set of instants, as sorted, disjoint, half-open intervals."""

    start: Integers
    end: Integers

    @classmethod
    def of(cls, start: Integers, end: Integers) -> "Spans":
        """The union of any intervals."""
        if (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")
            start, end = start[order], end[order]
        if not len(start):
            return cls(start, end)
        reach = np.maximum.accumulate(end) if (end[1:] < end[:-1]).any() else end
        breaks = start[1:] > reach[:-1]
        if breaks.all():
            return cls(start, reach)
        return cls(start[np.r_[True, breaks]], reach[np.r_[breaks, True]])

    @classmethod
    def union(cls, *sets: "Spans") -> "Spans":
        if len(filled := [spans for spans in sets if len(spans.start)]) == 1:
            return filled[0]
        nothing = np.empty(0, np.int64)
        return cls.of(
            np.concatenate([nothing, *(spans.start for spans in sets)]),
            np.concatenate([nothing, *(spans.end for spans in sets)]),
        )

    def __and__(self, other: "Spans") -> "Spans":
        if self.within(other.start, other.end).sum() == self._totals[-1]:
            return self
        first, after = np.searchsorted(self.end, other.start, "right"), np.searchsorted(self.start, other.end)
        theirs, ours = ranges(first, after)
        return Spans(
            np.maximum(self.start[ours], other.start[theirs]), np.minimum(self.end[ours], other.end[theirs])
        )

    def __sub__(self, other: "Spans") -> "Spans":
        if not len(other.start):
            return self
        return self & Spans(np.r_[-1, other.end], np.r_[other.start, np.iinfo(np.int64).max])

    def next_start(self, at: Integers) -> Integers:
        """Where the first interval after each of `at` starts; beyond every lane if there is none."""
        return np.append(self.start, np.iinfo(np.int64).max)[np.searchsorted(self.start, at, "right")]

    def where(self, mask: NDArray[np.bool_]) -> "Spans":
        return Spans(self.start[mask], self.end[mask])

    def within(self, low: Integers, high: Integers) -> Integers:
        """Milliseconds of the set inside each window."""
        return self._before(high) - self._before(low)

    def holds(self, at: Integers) -> NDArray[np.bool_]:
        return np.searchsorted(self.start, at, "right") > np.searchsorted(self.end, at, "right")

    @cached_property
    def _totals(self) -> Integers:
        return np.r_[0, np.cumsum(self.end - self.start)]

    def _before(self, at: Integers) -> Integers:
        begun = np.searchsorted(self.start, at, "right")
        if not len(self.start):
            return begun
        return self._totals[begun] - (begun > 0) * np.maximum(self.end[begun - 1] - at, 0)
