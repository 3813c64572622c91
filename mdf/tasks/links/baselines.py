"""The paper's heuristics, and two baselines from a pair's own past."""

from typing import ClassVar

import numpy as np

from mdf.graphs.heuristics import HEURISTICS, neh
from mdf.tasks.links.known import Known
from mdf.tasks.links.model import LinkModel
from mdf.tasks.links.pairs import ends, people_in


class _Heuristic(LinkModel):
    name: ClassVar[str]

    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        return HEURISTICS[self.name](known.graph, *ends(pairs))


class CommonNeighbours(_Heuristic):
    name = "cn"


class ResourceAllocation(_Heuristic):
    name = "rai"


class Jaccard(_Heuristic):
    name = "ji"


class AdamicAdar(_Heuristic):
    name = "aai"


class PreferentialAttachment(_Heuristic):
    name = "pa"


class CombinedHeuristics(LinkModel):
    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        if known.coming is None:
            return neh(known.graph, *ends(pairs), seed=self.seed)
        # One spare node stands for all who are yet to appear, so that their number changes no score.
        seen = people_in(known.edges)
        graph = known.graph[seen][:, seen]
        graph.resize((len(seen) + 1, len(seen) + 1))
        node = np.full(known.size, len(seen))
        node[seen] = np.arange(len(seen))
        lower, higher = ends(pairs)
        return neh(graph, node[lower], node[higher], seed=self.seed)


class MetBefore(LinkModel):
    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        return known.total(pairs) > 0


class ContactCount(LinkModel):
    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        return known.total(pairs)
