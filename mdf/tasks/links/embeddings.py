"""DeepWalk and node2vec: logistic regression on the element-wise product of two nodes' vectors."""

from dataclasses import asdict, dataclass
from types import MappingProxyType

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from mdf.graphs.adjacency import from_pairs
from mdf.graphs.embeddings import EmbeddingSettings, embed
from mdf.graphs.terms import combined_weight
from mdf.tasks.links.folds import Course, Examples
from mdf.tasks.links.known import Known
from mdf.tasks.links.model import LinkModel
from mdf.tasks.links.pairs import drawn, drawn_between, ends, people_in
from mdf.tasks.links.terms import visible_terms

MOST_EXAMPLES = 100_000  # of each class
PAIRS_AT_ONCE = 100_000
WALK_GRID = {
    "dimensions": (32, 64, 128),
    "walk_length": (10, 50, 100),
    "walks": (10, 50, 100),
    "window": (5, 10, 20),
}


@dataclass(frozen=True)
class WalkSettings:
    dimensions: int = 32
    walk_length: int = 50
    walks: int = 10
    window: int = 10


@dataclass(frozen=True)
class BiasedWalkSettings(WalkSettings):
    """The paper's best for its physical graph."""

    walks: int = 50
    window: int = 20
    p: float = 1.0
    q: float = 50.0


class DeepWalk(LinkModel):
    """Two graphs' vectors share no axes, so vectors and regression are both learnt on the graph to score."""

    defaults = WalkSettings()
    grid = MappingProxyType(WALK_GRID)
    published: Examples | None = None

    def fit(self, course: Course) -> None:
        self.published = course.published

    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        taught = self.published or self._edges_and_others(known)
        if taught.linked.all() or not taught.linked.any():
            return np.full(len(pairs), 0.5)
        linked, settings = people_in(known.edges), EmbeddingSettings(**asdict(self.settings))
        vectors = np.zeros((known.size, settings.dimensions), np.float32)
        vectors[linked] = embed(self._graph(known)[linked][:, linked], settings, self.seed)

        def products(some: np.ndarray) -> np.ndarray:
            lower, higher = ends(some)
            return vectors[lower].astype(np.float64) * vectors[higher]

        regression = LogisticRegression(max_iter=1000).fit(products(taught.pairs), taught.linked)
        pieces = np.array_split(pairs, -(-len(pairs) // PAIRS_AT_ONCE))
        return np.concatenate([regression.predict_proba(products(piece))[:, 1] for piece in pieces])

    def _graph(self, known: Known) -> csr_array:
        return known.graph.sign()

    def _edges_and_others(self, known: Known) -> Examples:
        # Not `known.non_edges`: a list of true non-edges would give away those that are tested.
        random = np.random.default_rng(self.seed)
        edges = drawn(known.edges, MOST_EXAMPLES, random)
        return Examples.of(lambda: known, edges, drawn_between(known.edges, len(edges), random))


class Node2Vec(DeepWalk):
    """Walks follow equation 1 or, on the combined graph, equation 3. Both graphs have the same edges."""

    defaults = BiasedWalkSettings()
    grid = MappingProxyType(WALK_GRID | {"p": (1, 10, 50), "q": (1, 10, 50)})

    def _graph(self, known: Known) -> csr_array:
        is_combined = self.options.graph == "combined"
        terms = visible_terms(known, known.edges, with_affinity=is_combined)
        weights = combined_weight(terms, self.options.alpha if is_combined else 1.0)
        return from_pairs(known.size, *ends(known.edges), weights.to_numpy())
