"""What `mdf convert` makes of a network of the links task."""

from typing import Any

import numpy as np

from mdf.conversion.graph import SAMPLES, Graph, Plan, with_gaps
from mdf.conversion.tracing import trace


def export(predictor: Any, random: np.random.Generator) -> Plan:
    """The network, with unknown terms filled with 0 as `LinkNetwork.predict` fills them."""
    graph, names, network = Graph(), predictor.model.features, predictor.model.network
    terms = graph.filled(graph.input("features", (None, len(names))), 0)
    graph.outputs["score"] = trace(graph, network.model, [terms])
    samples = with_gaps(random.random((SAMPLES, len(names))), random)
    definition = {"features": names, "relation": predictor.relation, "is_forecast": predictor.is_forecast}
    return Plan(graph, definition, {"features": samples}, {"score": network.predict(np.nan_to_num(samples))})
