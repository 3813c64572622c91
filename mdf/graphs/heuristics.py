"""Link heuristics: scores for pairs of nodes from their neighbourhoods.

Each takes a symmetric sparse adjacency matrix and the pairs' ends as two arrays of row numbers, and returns
one float per pair. Weights and self-loops play no part. The definitions are those of section 5.1.2 of the
MyDigitalFootprint paper, and the values equal networkx's.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, triu

from mdf.graphs.adjacency import canonical, checked_pairs, linked
from mdf.graphs.neighbours import common

Heuristic = Callable[[csr_array, ArrayLike, ArrayLike], np.ndarray]
NEH_EXAMPLES = 50_000  # edges, and as many non-edges, are ample for six coefficients


class _Pairs:
    """Pairs of one graph, checked once for any number of scores."""

    def __init__(self, adjacency: csr_array, left: ArrayLike, right: ArrayLike) -> None:
        self.graph = canonical(adjacency)
        self.left, self.right = checked_pairs(self.graph.shape[0], left, right)
        self.degree = np.diff(self.graph.indptr).astype(np.float64)

    def common_neighbours(self, weights: np.ndarray | None = None) -> np.ndarray:
        return common(self.graph, self.left, self.right, weights)

    def resource_allocation(self) -> np.ndarray:
        return self.common_neighbours(1 / np.maximum(self.degree, 1))

    def adamic_adar(self) -> np.ndarray:
        # A common neighbour has two links or more, so the floor only spares the others a division by zero.
        return self.common_neighbours(1 / np.log(np.maximum(self.degree, 2)))

    def degrees(self) -> tuple[np.ndarray, np.ndarray]:
        return self.degree[self.left], self.degree[self.right]


def common_neighbours(adjacency: csr_array, left: ArrayLike, right: ArrayLike) -> np.ndarray:
    """CN: the number of common neighbours."""
    return _Pairs(adjacency, left, right).common_neighbours()


def resource_allocation(adjacency: csr_array, left: ArrayLike, right: ArrayLike) -> np.ndarray:
    """RAI: the sum of 1 / degree over the common neighbours."""
    return _Pairs(adjacency, left, right).resource_allocation()


def jaccard(adjacency: csr_array, left: ArrayLike, right: ArrayLike) -> np.ndarray:
    """JI: common neighbours as a share of the neighbours of either; 0 if there are none."""
    pairs = _Pairs(adjacency, left, right)
    return _jaccard_index(pairs.common_neighbours(), *pairs.degrees())


def adamic_adar(adjacency: csr_array, left: ArrayLike, right: ArrayLike) -> np.ndarray:
    """AAI: the sum of 1 / ln(degree) over the common neighbours. The paper misprints the formula."""
    return _Pairs(adjacency, left, right).adamic_adar()


def preferential_attachment(adjacency: csr_array, left: ArrayLike, right: ArrayLike) -> np.ndarray:
    """PA: the product of the two degrees."""
    return np.multiply(*_Pairs(adjacency, left, right).degrees())


def heuristic_features(adjacency: csr_array, left: ArrayLike, right: ArrayLike) -> np.ndarray:
    """CN, RAI, JI, AAI and PA as five columns, each pair scored as if its own edge were absent.

    An edge raises the degrees of its ends, so a model trained on the plain scores would read its label there.
    """
    pairs = _Pairs(adjacency, left, right)
    own_edge = linked(pairs.graph, pairs.left, pairs.right)
    first, second = (degree - own_edge for degree in pairs.degrees())
    shared = pairs.common_neighbours()
    return np.column_stack(
        [
            shared,
            pairs.resource_allocation(),
            _jaccard_index(shared, first, second),
            pairs.adamic_adar(),
            first * second,
        ]
    )


def neh(adjacency: csr_array, left: ArrayLike, right: ArrayLike, seed: int = 0) -> np.ndarray:
    """NEH: the probability of a link, by logistic regression on `heuristic_features`.

    It learns from the graph's own edges and as many non-edges, which `seed` draws. An empty or complete graph
    teaches nothing, and every pair then scores 0.5.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    graph, random = canonical(adjacency), np.random.default_rng(seed)
    asked = heuristic_features(graph, left, right)
    edges = np.array(triu(graph).nonzero())
    edges = edges[:, random.permutation(edges.shape[1])[:NEH_EXAMPLES]]
    non_edges = _non_edges(graph, edges.shape[1], random)
    if not (non_edges.size and len(asked)):
        return np.full(len(asked), 0.5)
    examples = heuristic_features(graph, *np.hstack([edges, non_edges]))
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return model.fit(examples, np.repeat([1, 0], edges.shape[1])).predict_proba(asked)[:, 1]


def _jaccard_index(shared: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return shared / np.maximum(first + second - shared, 1)


def _non_edges(graph: csr_array, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` uniform draws, with replacement, as two rows; none if the graph is complete.

    The free cells of the matrix are numbered and drawn directly, so a nearly complete graph takes no longer.
    """
    nodes = graph.shape[0]
    rows = np.repeat(np.arange(nodes), np.diff(graph.indptr))
    taken = np.sort(np.concatenate([rows * nodes + graph.indices, np.arange(nodes) * (nodes + 1)]))
    if len(taken) == nodes * nodes:
        return np.zeros((2, 0), np.int64)
    ranks = random.integers(nodes * nodes - len(taken), size=count)
    free_before_taken = taken - np.arange(len(taken))
    cells = ranks + np.searchsorted(free_before_taken, ranks, "right")
    return np.array(np.divmod(cells, nodes))


HEURISTICS: dict[str, Heuristic] = {
    "cn": common_neighbours,
    "rai": resource_allocation,
    "ji": jaccard,
    "aai": adamic_adar,
    "pa": preferential_attachment,
    "neh": neh,
}
