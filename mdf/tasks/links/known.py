"""All that a model may see. A protocol hides something by taking it out of here."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mdf.graphs.adjacency import from_pairs
from mdf.tasks.links.layers import Layers
from mdf.tasks.links.pairs import drawn, drawn_outside, ends, numbered

TICK_SECONDS = 20
MOST_PEOPLE = 2_000  # for work on all pairs, of which there are then two million


@dataclass(frozen=True, eq=False)
class Known:
    """Records of the relation to predict, in order of time, and the other layers."""

    people: pl.Series  # sorted codes
    pair: np.ndarray
    amount: np.ndarray  # sightings, calls or weight
    tick: np.ndarray | None  # since 1970, in steps of TICK_SECONDS; None for a graph with no times
    day: np.ndarray | None  # local date, in days since 1970
    layers: Layers
    strangers: np.ndarray | None = None  # the pairs known to have no link, if the source lists any
    coming: int | None = None  # the day to predict; None when looking for missing links
    leaked: "Known | None" = None  # under `paper`, the whole study, from which it takes contact frequencies

    @property
    def size(self) -> int:
        return len(self.people)

    @cached_property
    def graph(self) -> csr_array:
        return self.weighted(self.amount)

    @cached_property
    def edges(self) -> np.ndarray:
        """The linked pairs, sorted."""
        rows, columns = self.graph.nonzero()
        return numbered(rows[columns < rows], columns[columns < rows])

    @cached_property
    def days(self) -> np.ndarray:
        """The days with contacts."""
        return np.zeros(0, np.int64) if self.day is None else np.unique(self.day)

    def weighted(self, amounts: np.ndarray) -> csr_array:
        return from_pairs(self.size, *ends(self.pair), amounts)

    def total(self, pairs: np.ndarray) -> np.ndarray:
        """Each pair's own amount."""
        return self.graph[ends(pairs)]

    def before(self, day: int) -> "Known":
        assert self.day is not None
        return replace(self._only(slice(np.searchsorted(self.day, day))), coming=day)

    def meeting_on(self, day: int) -> np.ndarray:
        assert self.day is not None
        return np.unique(self.pair[slice(*np.searchsorted(self.day, [day, day + 1]))])

    def without(self, pairs: np.ndarray) -> "Known":
        """As if these pairs had never met."""
        return self._only(~np.isin(self.pair, pairs))

    def non_edges(self, count: int, avoid: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct pairs that are neither linked nor in `avoid`."""
        if self.strangers is None:
            return drawn_outside(np.union1d(self.edges, avoid), self.size, count, random)
        return drawn(np.setdiff1d(self.strangers, avoid), count, random)

    def named(self, pairs: np.ndarray) -> pl.DataFrame:
        codes = self.people.cast(pl.Enum(self.people))
        lower, higher = ends(pairs)
        return pl.DataFrame({"participant": codes.gather(lower), "other": codes.gather(higher)})

    def _only(self, rows: slice | np.ndarray) -> "Known":
        tick, day = (None if times is None else times[rows] for times in (self.tick, self.day))
        return replace(self, pair=self.pair[rows], amount=self.amount[rows], tick=tick, day=day)
