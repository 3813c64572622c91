"""All that a model may see. A protocol hides something by taking it out of here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mdf.graphs.adjacency import from_pairs
from mdf.tasks.links.layers import Layers
from mdf.tasks.links.pairs import NO_PAIRS, drawn, drawn_outside, ends, pair_count

TICK_SECONDS, MEETING_SECONDS = 20, 600
MOST_PEOPLE = 2_000  # for work on all pairs, of which there are then two million


class Records(NamedTuple):
    """Columns of one length, in order of day. Links with no times all have day 0."""

    pair: np.ndarray
    day: np.ndarray  # local date, in days since 1970
    value: np.ndarray

    def before(self, day: int) -> "Records":
        return self._only(slice(self.day.searchsorted(day)))

    def between(self, first_day: int, last_day: int) -> "Records":
        return self._only(slice(*self.day.searchsorted([first_day, last_day + 1])))

    def without(self, pairs: np.ndarray) -> "Records":
        return self._only(~np.isin(self.pair, pairs))

    def _only(self, rows: slice | np.ndarray) -> "Records":
        return Records(*(column[rows] for column in self))


NO_RECORDS = Records(NO_PAIRS, NO_PAIRS, NO_PAIRS)


@dataclass(frozen=True, eq=False)
class Known:
    """The relation to predict, and the other layers. Totals by day keep a long history quick to sum up."""

    people: pl.Series  # sorted codes
    layers: Layers
    amounts: Records  # per pair and day: sightings, calls or weight
    meetings: Records = NO_RECORDS  # per pair and day: the ten-minute spans in which they met
    ticks: Records = NO_RECORDS  # each time a pair met: since 1970, in steps of TICK_SECONDS
    is_dated: bool = False
    strangers: np.ndarray | None = None  # the pairs known to have no link, if the source lists any
    coming: int | None = None  # the day to predict; None when looking for missing links
    leaked: "Known | None" = None  # under `paper`, the whole study, from which it takes contact frequencies

    @property
    def size(self) -> int:
        return len(self.people)

    @cached_property
    def graph(self) -> csr_array:
        return from_pairs(self.size, *ends(self.edges), self._totals[1])

    @property
    def edges(self) -> np.ndarray:
        """The linked pairs, sorted."""
        return self._totals[0]

    @cached_property
    def days(self) -> np.ndarray:
        """The days with contacts."""
        return np.unique(self.amounts.day) if self.is_dated else np.zeros(0, np.int64)

    def weighted(self, weights: np.ndarray) -> csr_array:
        """The graph that sums up a positive weight for each row of `amounts`, or of `meetings`."""
        edges, totals = self._summed(weights)
        return from_pairs(self.size, *ends(edges), totals)

    def total(self, pairs: np.ndarray) -> np.ndarray:
        """Each pair's own amount."""
        return self.graph[ends(pairs)]

    def before(self, day: int) -> "Known":
        amounts, meetings, ticks = (rows.before(day) for rows in (self.amounts, self.meetings, self.ticks))
        return replace(self, amounts=amounts, meetings=meetings, ticks=ticks, coming=day)

    def meeting_on(self, day: int) -> np.ndarray:
        """The pairs that met that day, sorted."""
        return self.amounts.between(day, day).pair

    def without(self, pairs: np.ndarray) -> "Known":
        """As if these pairs had never met."""
        amounts, meetings, ticks = (rows.without(pairs) for rows in (self.amounts, self.meetings, self.ticks))
        return replace(self, amounts=amounts, meetings=meetings, ticks=ticks)

    def non_edges(self, count: int, avoid: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct pairs that are neither linked nor in `avoid`."""
        if self.strangers is None:
            return drawn_outside(np.union1d(self.edges, avoid), self.size, count, random)
        return drawn(np.setdiff1d(self.strangers, avoid), count, random)

    def named(self, pairs: np.ndarray) -> pl.DataFrame:
        codes = self.people.cast(pl.Enum(self.people))
        lower, higher = ends(pairs)
        return pl.DataFrame({"participant": codes.gather(lower), "other": codes.gather(higher)})

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        return self._summed(self.amounts.value)

    def _summed(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if pair_count(self.size) > 20 * len(weights):
            edges, edge = np.unique(self.amounts.pair, return_inverse=True)
            return edges, np.bincount(edge, weights)
        totals = np.bincount(self.amounts.pair, weights)  # needs no sorting
        return np.flatnonzero(totals), totals[totals > 0]
