"""What `mdf convert` makes of a network of the apps task."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mdf.conversion.graph import Graph
from mdf.conversion.plan import SAMPLES, Plan
from mdf.conversion.tracing import trace
from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES


def export(predictor: Any, random: np.random.Generator) -> Plan:
    """The general actor and critic, side by side on the same inputs."""
    graph, networks, senses, agent = Graph(), predictor.networks(), predictor.senses, predictor.general
    shapes = {tensor.name: tensor.shape for network in networks for tensor in network.inputs}
    inputs = {name: graph.input(name, shape) for name, shape in shapes.items()}
    samples = {
        name: random.random((SAMPLES, *(size or 3 for size in shape[1:])), np.float32)
        for name, shape in shapes.items()
    }
    expected = {}
    for network in networks:
        names = [tensor.name for tensor in network.inputs]
        graph.outputs[network.name] = trace(graph, network, [inputs[name] for name in names])
        expected[network.name] = network.predict_on_batch([samples[name] for name in names])
    definition = {
        "settings": asdict(agent.settings),
        "goal": asdict(agent.goal),
        "app_features": list(APP_FEATURES),
        "moment_features": list(MOMENT_FEATURES),
        "context_features": senses.names,
        "seed": agent.seed,
    }
    return Plan(graph, definition, samples, expected)
