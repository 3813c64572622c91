"""A study's links, and the part of them that a model is shown."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mdf.graphs.adjacency import from_pairs
from mdf.tasks.links.data.layers import LayerFeatures, Layers
from mdf.tasks.links.data.pairs import NO_PAIRS, ends, pair_count, sample, sample_outside

TICK_SECONDS, MEETING_SECONDS = 20, 600
MOST_PEOPLE = 2_000  # for work on all pairs, of which there are then two million


class PairRecords(NamedTuple):
    """Columns of one length, in order of day. Links with no times all have day 0."""

    pair: np.ndarray
    day: np.ndarray  # local date, in days since 1970
    value: np.ndarray

    def before(self, day: int) -> "PairRecords":
        return self._only(slice(self.day.searchsorted(day)))

    def since(self, day: int) -> "PairRecords":
        return self._only(slice(self.day.searchsorted(day), None))

    def without(self, pairs: np.ndarray) -> "PairRecords":
        return self._only(~np.isin(self.pair, pairs))

    def copy(self) -> "PairRecords":
        """Unlike a slice of an array, a copy does not lead back to the rows that were cut off."""
        return PairRecords(*(column.copy() for column in self))

    def _only(self, rows: slice | np.ndarray) -> "PairRecords":
        return PairRecords(*(column[rows] for column in self))


NO_RECORDS = PairRecords(NO_PAIRS, NO_PAIRS, NO_PAIRS)


@dataclass(frozen=True, eq=False)
class StudyLinks:
    """The relation to predict, with its answers. Protocols hold this, and models get an `ObservedGraph`."""

    people: pl.Series
    layers: LayerFeatures
    amounts: PairRecords
    meetings: PairRecords = NO_RECORDS
    ticks: PairRecords = NO_RECORDS
    is_dated: bool = False
    listed_non_edges: np.ndarray | None = None  # the pairs known to have no link, if the source lists any

    @cached_property
    def graph(self) -> "ObservedGraph":
        """All of these links."""
        return ObservedGraph(self)

    @property
    def study_layers(self) -> Layers:
        """The layers with their study, which a detached copy does not have."""
        assert isinstance(self.layers, Layers)
        return self.layers

    def graph_before(self, day: int) -> "ObservedGraph":
        """What is known as `day` begins."""
        amounts, meetings = self.amounts.before(day).copy(), self.meetings.before(day).copy()
        earlier = replace(self, amounts=amounts, meetings=meetings, ticks=self.ticks.before(day))
        return ObservedGraph(earlier, day)

    def graph_without(self, pairs: np.ndarray) -> "ObservedGraph":
        return self.without(pairs).graph

    def without(self, pairs: np.ndarray) -> "StudyLinks":
        """The links as if these pairs had never met."""
        amounts, meetings, ticks = (rows.without(pairs) for rows in (self.amounts, self.meetings, self.ticks))
        return replace(self, amounts=amounts, meetings=meetings, ticks=ticks)

    def detached(self, layers: LayerFeatures, before: int | None = None) -> "StudyLinks":
        """A copy with other `layers`, which shares no array with these links and ends `before` a day."""
        records = (self.amounts, self.meetings, self.ticks)
        amounts, meetings, ticks = (
            (rows if before is None else rows.before(before)).copy() for rows in records
        )
        listed = None if self.listed_non_edges is None else self.listed_non_edges.copy()
        return StudyLinks(self.people.clone(), layers, amounts, meetings, ticks, self.is_dated, listed)

    def linked_on(self, day: int) -> np.ndarray:
        """The pairs that met that day, sorted."""
        return self.amounts.since(day).before(day + 1).pair

    def sample_non_edges(self, count: int, avoid: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct pairs that are neither linked nor in `avoid`."""
        if self.listed_non_edges is None:
            return sample_outside(np.union1d(self.graph.edges, avoid), len(self.people), count, random)
        return sample(np.setdiff1d(self.listed_non_edges, avoid), count, random)

    def named(self, pairs: np.ndarray) -> pl.DataFrame:
        """The codes of each pair's people, as `participant` and `other`."""
        codes = self.people.cast(pl.Enum(self.people))
        lower, higher = ends(pairs)
        return pl.DataFrame({"participant": codes.gather(lower), "other": codes.gather(higher)})


class ObservedGraph:
    """The links that a model may see, and the study's other layers up to the same day.

    A pair of people is one number: (0, 1), (0, 2), (1, 2), (0, 3) and so on count from 0. A day is a local
    date, in days since 1970.

    Attributes:
        people: The participants' codes, sorted. A person's number is their position here.
        is_dated: Whether the links have times.
        amounts: The arrays `pair`, `day` and `value`, with a pair's sightings, calls or weight on that day.
        meetings: The same arrays, with the number of ten-minute spans in which the pair met that day.
    """

    def __init__(
        self, links: StudyLinks, day: int | None = None, *, leak: "ObservedGraph | None" = None
    ) -> None:
        self.people, self.is_dated = links.people, links.is_dated
        self.amounts, self.meetings = links.amounts, links.meetings
        # For mdf's own models these reach past what may be seen. Anyone else's get detached copies.
        self._ticks, self._layers, self._day = links.ticks, links.layers, day
        self._leak = leak  # under `paper`, the whole study, from which it takes contact frequencies

    @property
    def forecast_day(self) -> int | None:
        """The day to predict, which follows all that is known, or None when missing links are sought."""
        return self._day

    @property
    def size(self) -> int:
        """The number of people."""
        return len(self.people)

    @property
    def edges(self) -> np.ndarray:
        """The linked pairs, sorted."""
        return self._edges_and_totals[0]

    @cached_property
    def adjacency(self) -> csr_array:
        """The symmetric matrix of each pair's total amount."""
        return from_pairs(self.size, *ends(self.edges), self._edges_and_totals[1])

    @cached_property
    def days(self) -> np.ndarray:
        """The days with contacts, sorted."""
        return np.unique(self.amounts.day) if self.is_dated else np.zeros(0, np.int64)

    def total(self, pairs: np.ndarray) -> np.ndarray:
        """How much some pairs have met.

        Args:
            pairs: The pairs' numbers.

        Returns:
            Each pair's total amount, or 0 if it has no link.
        """
        return self.adjacency[ends(pairs)]

    def weighted(self, weights: np.ndarray) -> csr_array:
        """The same edges under other weights, such as ones that fade with age.

        Args:
            weights: A positive number for each row of `amounts`, or of `meetings`.

        Returns:
            The symmetric matrix of each pair's sum.
        """
        edges, totals = self._summed_by_pair(weights)
        return from_pairs(self.size, *ends(edges), totals)

    def ticks(self, days: np.ndarray) -> PairRecords:
        """Each time that a pair met, in order of time.

        Args:
            days: All of `days`, or its last few.

        Returns:
            The arrays `pair`, `day` and `value`, which is the time since 1970 in steps of 20 seconds.
        """
        return self._ticks.since(days[0]).copy() if len(days) else NO_RECORDS

    def layer_features(self, pairs: np.ndarray) -> dict[str, np.ndarray]:
        """What the other layers, such as groups, friendships and calls, say of some pairs.

        Args:
            pairs: The pairs' numbers.

        Returns:
            The features by name, with NaN where unknown. A layer that the study lacks gives none.
        """
        return dict(self._layers.features(pairs, self._day))

    def terms(self, pairs: np.ndarray, with_affinity: bool = True) -> pl.DataFrame:
        """The five terms of the paper's equation 3, as far as the protocol lets them be seen.

        Args:
            pairs: The pairs' numbers.
            with_affinity: Whether to give the four terms of the other layers beside `physical`.

        Returns:
            A row for each pair, and a column for each term that has data.
        """
        physical = pl.Series("physical", self._contact_frequency(pairs))
        affinity = self._layers.affinity(pairs, self._day) if with_affinity else ()
        return pl.DataFrame([physical, *affinity])

    def _contact_frequency(self, pairs: np.ndarray) -> np.ndarray:
        """Equation 2. With edges hidden, its totals come from this graph, and so omit outside devices."""
        if self._layers.relation == "contacts" and (self._leak or self._day is not None):
            terms = self._layers.terms(pairs, self._day, ["physical"])
            # Far to the east, a day can begin before anyone's first contact.
            return terms["physical"].fill_null(0).to_numpy() if terms.width else np.zeros(len(pairs))
        source = self._leak or self
        if not self.is_dated:  # ready-made weights may be on any scale
            return source.total(pairs) / max(source.adjacency.max(), 1)
        lower, higher = ends(pairs)
        logged = source.adjacency.sum(axis=1) / 2  # an event is logged by both sides
        return source.total(pairs) / np.maximum(logged[lower] + logged[higher], 1)

    @cached_property
    def _edges_and_totals(self) -> tuple[np.ndarray, np.ndarray]:
        return self._summed_by_pair(self.amounts.value)

    def _summed_by_pair(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_sparse = pair_count(self.size) > 20 * len(weights)
        if is_sparse:
            edges, edge_of_row = np.unique(self.amounts.pair, return_inverse=True)
            return edges, np.bincount(edge_of_row, weights)
        totals = np.bincount(self.amounts.pair, weights)  # a cell for every pair spares the sorting
        return np.flatnonzero(totals), totals[totals > 0]
