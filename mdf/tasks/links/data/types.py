"""What a link model is given: a `TrainingSet` to fit on, and `Queries` to score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mdf.tasks.links.data.graph import ObservedGraph
from mdf.tasks.links.data.pairs import ends
from mdf.tasks.links.options import Options


@dataclass(frozen=True, eq=False)
class Queries:
    """Pairs of people to score. A model answers with an array of one score per pair; higher is likelier.

    Attributes:
        graph: All that is known when the pairs are asked about. The links to be found are not in it.
        pairs: A number for each pair, as `ObservedGraph.edges` numbers them.
    """

    graph: ObservedGraph
    pairs: np.ndarray

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's two people, as positions in `graph.people` and so in `graph.adjacency`."""
        return ends(self.pairs)


Columns = Iterator[tuple[str, np.ndarray]]  # each feature's name, and its value for each pair
FeatureFunction = Callable[[Queries], Columns]


@dataclass(frozen=True, eq=False)
class LabelledPairs:
    """Pairs with their answers.

    Attributes:
        pairs: A number for each pair.
        linked: Whether each pair turned out to be a link.
        weights: How many pairs each stands for, which is 1 unless they are a sample.
    """

    pairs: np.ndarray
    linked: np.ndarray
    weights: np.ndarray
    _graph: Callable[[], ObservedGraph] = field(repr=False)  # made anew on each use, to save memory
    _features: dict[FeatureFunction, dict[str, np.ndarray]] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def of(cls, positives: np.ndarray, negatives: np.ndarray, graph: Callable[[], ObservedGraph]) -> Self:
        """Mix links and non-links, in an order that does not tell them apart.

        Args:
            positives: The pairs that are linked.
            negatives: The pairs that are not.
            graph: A function that makes the graph from which they are to be predicted.

        Returns:
            All the pairs in ascending order, each with the weight 1.
        """
        pairs = np.concatenate([positives, negatives])
        order = np.argsort(pairs)
        return cls(pairs[order], order < len(positives), np.ones(len(pairs)), graph)

    def queries(self) -> Queries:
        """The pairs without their answers.

        Returns:
            The pairs, and what was known when they were asked about.
        """
        return Queries(self._graph(), self.pairs)

    def features(self, compute: FeatureFunction) -> dict[str, np.ndarray]:
        """The pairs' features, which are kept, since the fits of several days learn from the same pairs.

        Args:
            compute: A function that takes `Queries`, and yields each feature's name and values.

        Returns:
            The values by name, as 32-bit floats.
        """
        if compute not in self._features:
            columns = compute(self.queries())
            self._features[compute] = {name: values.astype(np.float32) for name, values in columns}
        return self._features[compute]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What a link model may learn from. It is made from the training part of a split alone.

    Attributes:
        seed: For whatever the model draws at random.
        options: The task's options, such as `search` and `settings`.
        paper_pairs: Under the protocol `paper`, the paper's own training pairs, whose links are in plain
            view in their graph. Otherwise None.

    Example:
        A model that scores a pair by the number of neighbours that the two people share:

        >>> class SharedNeighbours:
        ...     def fit(self, training):
        ...         return self
        ...
        ...     def predict(self, queries):
        ...         linked = queries.graph.adjacency.sign()
        ...         return (linked @ linked)[queries.ends]
    """

    seed: int
    options: Options
    _batches: Callable[[], list[LabelledPairs]] = field(repr=False)
    _validation: Callable[[], tuple["TrainingSet", LabelledPairs]] = field(repr=False)
    paper_pairs: LabelledPairs | None = None

    def batches(self) -> list[LabelledPairs]:
        """The pairs to learn from. No batch's graph holds that batch's answers.

        Returns:
            A batch for each earlier day or, when missing links are sought, for each tenth of the edges.
        """
        return self._batches()

    def validation(self) -> tuple["TrainingSet", LabelledPairs]:
        """The protocol applied once more inside this training set, for choosing settings.

        Returns:
            A smaller training set, and the pairs to validate on.
        """
        return self._validation()
