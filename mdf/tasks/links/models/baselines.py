"""Link models that need no training: the paper's heuristics, and two baselines from a pair's own past."""

from typing import ClassVar

import numpy as np

from mdf.graphs.heuristics import HEURISTICS, neh
from mdf.tasks.links.data.pairs import people_in
from mdf.tasks.links.data.types import Queries
from mdf.tasks.links.models.base import LinkModel


class _Heuristic(LinkModel):
    NAME: ClassVar[str]

    def predict(self, queries: Queries) -> np.ndarray:
        return HEURISTICS[self.NAME](queries.graph.adjacency, *queries.ends)


class CommonNeighbours(_Heuristic):
    NAME = "cn"


class ResourceAllocation(_Heuristic):
    NAME = "rai"


class Jaccard(_Heuristic):
    NAME = "ji"


class AdamicAdar(_Heuristic):
    NAME = "aai"


class PreferentialAttachment(_Heuristic):
    NAME = "pa"


class CombinedHeuristics(LinkModel):
    """The paper's NEH: logistic regression on the five heuristics, fitted on the graph that is scored."""

    def predict(self, queries: Queries) -> np.ndarray:
        graph, (lower, higher) = queries.graph, queries.ends
        if graph.forecast_day is None:
            return neh(graph.adjacency, lower, higher, seed=self.seed)
        # One spare node stands for all who are yet to appear, so that their number changes no score.
        seen = people_in(graph.edges)
        adjacency = graph.adjacency[seen][:, seen]
        adjacency.resize((len(seen) + 1, len(seen) + 1))
        node = np.full(graph.size, len(seen))
        node[seen] = np.arange(len(seen))
        return neh(adjacency, node[lower], node[higher], seed=self.seed)


class MetBefore(LinkModel):
    """Scores 1 if the pair has ever met, and otherwise 0."""

    def predict(self, queries: Queries) -> np.ndarray:
        return (queries.graph.total(queries.pairs) > 0).astype(np.float64)


class ContactCount(LinkModel):
    """Scores a pair by how much it has met."""

    def predict(self, queries: Queries) -> np.ndarray:
        return queries.graph.total(queries.pairs)
