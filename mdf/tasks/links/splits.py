"""Splitting a study's links into training and test: by day, by hiding edges, or as the paper does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from mdf._utils.errors import MdfError
from mdf.tasks.links.data.graph import ObservedGraph, StudyLinks
from mdf.tasks.links.data.pairs import NO_PAIRS, pair_count, people_in, removable, sample, sample_between
from mdf.tasks.links.data.types import LabelledPairs, Queries, TrainingSet
from mdf.tasks.links.options import Options

HIDDEN_SHARE = 0.2
MASKS = 10  # a training batch hides one in this many edges, so its graph is nearly the one that is scored
MOST_MASKED = 50_000  # positives over all batches
NEGATIVES_PER_MASKED = 3
TRAINING_DAYS = 28
SAMPLED_PER_DAY = 10_000  # pairs of each stratum

Stream = tuple[int, ...]  # seeds a generator: the run's seed, then numbers that tell its draws apart


@dataclass(frozen=True, eq=False)
class LinkSplit:
    """A training set and its test pairs. All the pairs of a day take room, so they are made when needed.

    `training` and the test's graph lead back to the whole study, which spares mdf's own models much copying.
    Anyone else's get the detached ones: the same, made anew from a copy of only what may be known.
    """

    training: TrainingSet
    test: Callable[[], LabelledPairs]
    detached_training: Callable[[], TrainingSet]
    detached_queries: Callable[[], Queries]

    def as_validation(self) -> tuple[TrainingSet, LabelledPairs]:
        return self.training, self.test()


def with_seed(training: TrainingSet, seed: int) -> TrainingSet:
    """The same pairs to learn from, for a model with another seed."""

    def validation() -> tuple[TrainingSet, LabelledPairs]:
        inner_training, pairs = training.validation()
        return with_seed(inner_training, seed), pairs

    return replace(training, seed=seed, _validation=validation)


class RollingSplit:
    """Tests each day on the days before it. A day's batch is made once, for all later days to learn from."""

    def __init__(
        self, links: StudyLinks, seed: int, options: Options, days: np.ndarray | None = None
    ) -> None:
        self.links, self.seed, self.options = links, seed, options
        self.days = links.graph.days[1:] if days is None else days  # to learn from; the first has no past
        self._batch = lru_cache(TRAINING_DAYS + 1)(self._sampled_pairs)

    def split(self, day: int) -> LinkSplit:
        return LinkSplit(
            self.training_before(day),
            partial(self._all_pairs, day),
            partial(self._detached_training, day),
            partial(self._detached_queries, day),
        )

    def training_before(self, day: int) -> TrainingSet:
        training_days = self.days[self.days < day][-TRAINING_DAYS:].tolist()

        def batches() -> list[LabelledPairs]:
            return [self._batch(earlier) for earlier in training_days]

        def validation() -> tuple[TrainingSet, LabelledPairs]:
            if len(training_days) < 2:
                raise MdfError("A search needs three days of contacts to train on. Drop the option search.")
            return self.split(training_days[-1]).as_validation()

        return TrainingSet(self.seed, self.options, batches, validation)

    def _detached_training(self, day: int) -> TrainingSet:
        days = self.days[self.days < day][-TRAINING_DAYS - 1 :].copy()  # one more, for `validation`
        layers = self.links.study_layers.detached(days.tolist(), with_physical=True)
        earlier = RollingSplit(self.links.detached(layers, day), self.seed, self.options, days)
        return earlier.training_before(day)

    def _detached_queries(self, day: int) -> Queries:
        earlier = self.links.detached(self.links.study_layers.detached([day], with_physical=True), day)
        return Queries(ObservedGraph(earlier, day), np.arange(pair_count(len(earlier.people))))

    def _all_pairs(self, day: int) -> LabelledPairs:
        pairs = np.arange(pair_count(len(self.links.people)))
        linked, weights = np.isin(pairs, self.links.linked_on(day)), np.broadcast_to(1.0, len(pairs))
        return LabelledPairs(pairs, linked, weights, partial(self.links.graph_before, day))

    def _sampled_pairs(self, day: int) -> LabelledPairs:
        """Pairs that had met are drawn apart from the rest, which in a sparse graph would swamp them."""
        random, graph = np.random.default_rng([self.seed, day]), partial(self.links.graph_before, day)
        met_today = self.links.linked_on(day)
        met_earlier = np.setdiff1d(graph().edges, met_today)
        ever_met = np.union1d(met_today, met_earlier)
        never_met_count = pair_count(len(people_in(ever_met))) - len(ever_met)
        strata = [
            (sample(met_today, SAMPLED_PER_DAY, random), len(met_today)),
            (sample(met_earlier, SAMPLED_PER_DAY, random), len(met_earlier)),
            (sample_between(ever_met, min(SAMPLED_PER_DAY, 4 * len(ever_met)), random), never_met_count),
        ]
        pairs = np.concatenate([drawn for drawn, _ in strata])
        weights = np.concatenate([np.full(len(drawn), size / max(len(drawn), 1)) for drawn, size in strata])
        return LabelledPairs(pairs, np.isin(pairs, met_today), weights, graph)


def holdout_split(
    links: StudyLinks, stream: Stream, options: Options, avoid: np.ndarray = NO_PAIRS
) -> LinkSplit:
    """Hide a fifth of the edges, against as many non-edges. The pairs in `avoid` take no part."""
    random = np.random.default_rng(stream)
    hidden = _edges_to_hide(links, random)
    needed = len(hidden) + 1  # at least one non-edge must be left to learn from
    non_edges = links.sample_non_edges(needed, avoid, random)
    _require_non_edges(links, len(non_edges), needed)
    negatives = sample(non_edges, len(hidden), random)
    test = LabelledPairs.of(hidden, negatives, partial(links.graph_without, hidden))
    unseen = np.union1d(avoid, test.pairs)

    def detached() -> StudyLinks:
        visible = links.without(hidden).detached(links.study_layers.detached([None], with_physical=False))
        if visible.listed_non_edges is None:
            return visible
        # The list names the test's non-edges, and so would tell them from its edges.
        return replace(visible, listed_non_edges=np.setdiff1d(visible.listed_non_edges, unseen))

    def detached_training() -> TrainingSet:
        visible = detached()
        return masked_training(lambda: visible, stream, options, unseen.copy())

    return LinkSplit(
        masked_training(partial(links.without, hidden), stream, options, unseen),
        lambda: test,
        detached_training,
        lambda: Queries(detached().graph, test.pairs.copy()),
    )


def masked_training(
    visible: Callable[[], StudyLinks], stream: Stream, options: Options, avoid: np.ndarray = NO_PAIRS
) -> TrainingSet:
    """Batches that each hide some of the `visible` edges, exactly as the test edges were hidden."""

    def batches() -> list[LabelledPairs]:
        links, random = visible(), np.random.default_rng([*stream, 1])
        edges = links.graph.edges
        batch_size = min(max(len(edges) // MASKS, 1), MOST_MASKED)
        made, unused = [], edges
        for _ in range(min(MASKS, MOST_MASKED // batch_size)):
            spare = removable(edges, len(links.people), random)
            # A graph with no cycle left has to be split, or there would be nothing to learn from.
            candidates = np.intersect1d(spare, unused) if len(spare) else unused
            hidden = sample(candidates, batch_size, random)
            if len(hidden):
                negatives = links.sample_non_edges(NEGATIVES_PER_MASKED * len(hidden), avoid, random)
                made.append(LabelledPairs.of(hidden, negatives, partial(links.graph_without, hidden)))
                unused = np.setdiff1d(unused, hidden)
        return made

    def validation() -> tuple[TrainingSet, LabelledPairs]:
        return holdout_split(visible(), (*stream, 2), options, avoid).as_validation()

    return TrainingSet(stream[0], options, batches, validation)


def paper_split(
    links: StudyLinks, stream: Stream, options: Options, avoid: np.ndarray = NO_PAIRS
) -> LinkSplit:
    """Section 5.1.2: a training non-edge may be a test edge, and contact frequencies cover all edges."""
    random = np.random.default_rng(stream)
    hidden = _edges_to_hide(links, random)
    shown = np.setdiff1d(links.graph.edges, hidden)
    visible = partial(links.without, hidden)

    listed = None if links.listed_non_edges is None else np.union1d(links.listed_non_edges, hidden)
    with_hidden_as_non_edges = replace(visible(), listed_non_edges=listed)
    training_negatives = with_hidden_as_non_edges.sample_non_edges(len(shown), avoid, random)
    test_negatives = links.sample_non_edges(len(hidden), np.union1d(avoid, training_negatives), random)
    _require_non_edges(links, len(training_negatives) + len(test_negatives), len(links.graph.edges))

    def leaky_graph() -> ObservedGraph:
        return ObservedGraph(visible(), leak=links.graph)

    test = LabelledPairs.of(hidden, test_negatives, leaky_graph)
    unseen = np.union1d(avoid, test.pairs)

    def validation() -> tuple[TrainingSet, LabelledPairs]:
        return paper_split(visible(), (*stream, 2), options, unseen).as_validation()

    batches = masked_training(visible, stream, options, unseen).batches
    paper_pairs = LabelledPairs.of(shown, training_negatives, leaky_graph)

    def detached() -> LinkSplit:
        """It keeps all the edges, since to show them is this protocol's leak."""
        whole = links.detached(links.study_layers.detached([None], with_physical=True))
        return paper_split(whole, stream, options, avoid)

    return LinkSplit(
        TrainingSet(stream[0], options, batches, validation, paper_pairs),
        lambda: test,
        lambda: detached().training,
        lambda: detached().test().queries(),
    )


def _edges_to_hide(links: StudyLinks, random: np.random.Generator) -> np.ndarray:
    edges = links.graph.edges
    hidden = sample(removable(edges, len(links.people), random), round(HIDDEN_SHARE * len(edges)), random)
    if not len(hidden):
        raise MdfError(
            f"None of the graph's {len(edges):,} edges can be hidden while the rest stay connected. "
            "Add data to the study."
        )
    return hidden


def _require_non_edges(links: StudyLinks, found: int, needed: int) -> None:
    if found < needed:
        remedy = "Use the protocol `next-day`" if links.is_dated else "Keep only the stronger ties"
        if links.listed_non_edges is not None:
            remedy = "List more pairs that have no link, or none, so that all unlisted pairs count"
        raise MdfError(
            f"The non-edges run out: {len(links.graph.edges):,} of {pair_count(len(links.people)):,} pairs "
            f"are linked, and this protocol needs {needed:,} others but finds {found:,}. {remedy}."
        )
