"""DeepWalk and node2vec: logistic regression on the element-wise product of two nodes' vectors."""

from dataclasses import asdict, dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from mdf._utils.batching import SMALL_BATCH_ROWS, batches_of
from mdf.graphs.adjacency import from_pairs
from mdf.graphs.embeddings import EmbeddingSettings, embed
from mdf.graphs.terms import combined_weight
from mdf.models.storage import load_arrays, save_arrays
from mdf.tasks.links.data.graph import ObservedGraph
from mdf.tasks.links.data.pairs import ends, people_in, sample, sample_between
from mdf.tasks.links.data.types import LabelledPairs, Queries, TrainingSet
from mdf.tasks.links.models.base import LinkModel

MOST_TRAINING_PAIRS = 100_000  # of each class
PAPER_PAIRS_FILE = "paper_pairs.npz"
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
    """The paper's best for its physical graph. `p` and `q` are node2vec's return and in-out parameters."""

    walks: int = 50
    window: int = 20
    p: float = 1.0
    q: float = 50.0


class DeepWalk(LinkModel):
    """Two graphs' vectors share no axes, so `predict` learns vectors and regression on the graph to score."""

    DEFAULTS = WalkSettings()
    GRID = MappingProxyType(WALK_GRID)

    paper_pairs: dict[str, np.ndarray] | None = None  # under `paper`, the regression's `pairs` and `linked`

    def learn(self, training: TrainingSet) -> None:
        given = training.paper_pairs
        self.paper_pairs = {"pairs": given.pairs, "linked": given.linked} if given else None

    def predict(self, queries: Queries) -> np.ndarray:
        graph = queries.graph
        pairs, linked = self._regression_pairs(graph)
        if linked.all() or not linked.any():
            return np.full(len(queries), 0.5)
        nodes, settings = people_in(graph.edges), EmbeddingSettings(**asdict(self.settings))
        vectors = np.zeros((graph.size, settings.dimensions), np.float32)
        vectors[nodes] = embed(self._walk_weights(graph)[nodes][:, nodes], settings, self.seed)

        def products(some_pairs: np.ndarray) -> np.ndarray:
            lower, higher = ends(some_pairs)
            return vectors[lower].astype(np.float64) * vectors[higher]

        regression = LogisticRegression(max_iter=1000).fit(products(pairs), linked)
        batches = batches_of(queries.pairs, SMALL_BATCH_ROWS)
        return np.concatenate([regression.predict_proba(products(batch))[:, 1] for batch in batches])

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.paper_pairs:
            save_arrays(folder / PAPER_PAIRS_FILE, self.paper_pairs)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = super().load(folder)
        if (folder / PAPER_PAIRS_FILE).exists():
            model.paper_pairs = load_arrays(folder / PAPER_PAIRS_FILE)
        return model

    def _walk_weights(self, graph: ObservedGraph) -> csr_array:
        return graph.adjacency.sign()

    def _regression_pairs(self, graph: ObservedGraph) -> tuple[np.ndarray, np.ndarray]:
        """The graph's edges and as many other pairs, and which of them are linked."""
        if self.paper_pairs:
            return self.paper_pairs["pairs"], self.paper_pairs["linked"]
        random = np.random.default_rng(self.seed)
        edges = sample(graph.edges, MOST_TRAINING_PAIRS, random)
        mixed = LabelledPairs.of(edges, sample_between(graph.edges, len(edges), random), lambda: graph)
        return mixed.pairs, mixed.linked


class Node2Vec(DeepWalk):
    """Walks follow equation 1 or, on the combined graph, equation 3. Both graphs have the same edges."""

    DEFAULTS = BiasedWalkSettings()
    GRID = MappingProxyType(WALK_GRID | {"p": (1, 10, 50), "q": (1, 10, 50)})

    def _walk_weights(self, graph: ObservedGraph) -> csr_array:
        is_combined = self.options.graph == "combined"
        terms = graph.terms(graph.edges, with_affinity=is_combined)
        weights = combined_weight(terms, self.options.alpha if is_combined else 1.0)
        return from_pairs(graph.size, *ends(graph.edges), weights.to_numpy())
