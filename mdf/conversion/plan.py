"""What a model becomes: a graph, the meaning of its inputs, and Keras's answers to check it by.

A definition is built field by field, never copied from the model, so nothing personal can slip in.
"""

from typing import Any, NamedTuple

import numpy as np

from mdf.conversion.graph import Graph

SAMPLES = 64


class Plan(NamedTuple):
    graph: Graph
    definition: dict[str, Any]
    samples: dict[str, np.ndarray]  # made up, and so no one's data
    expected: dict[str, np.ndarray]


def with_gaps(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(random.random(samples.shape) < 0.1, np.nan, samples).astype(np.float32)
