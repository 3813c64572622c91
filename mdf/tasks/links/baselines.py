"""The paper's heuristics, and two baselines from a pair's own past."""

from typing import ClassVar

import numpy as np

from mdf.graphs.heuristics import HEURISTICS, neh
from mdf.tasks.links.known import Known
from mdf.tasks.links.model import LinkModel
from mdf.tasks.links.pairs import ends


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
        return neh(known.graph, *ends(pairs), seed=self.seed)


class MetBefore(LinkModel):
    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        return known.total(pairs) > 0


class ContactCount(LinkModel):
    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        return known.total(pairs)
