"""What each task's model becomes: a graph, the meaning of its inputs, and Keras's answers to check it by.

A definition is built here field by field, never copied from the model, so nothing personal can slip in.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from mdf.conversion.graph import Graph
from mdf.conversion.tracing import trace
from mdf.errors import MdfError
from mdf.extras import import_keras
from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES
from mdf.tasks.coordinates import refuse_coordinates

SAMPLES = 64


class Plan(NamedTuple):
    graph: Graph
    definition: dict[str, Any]
    samples: dict[str, np.ndarray]  # made up, and so no one's data
    expected: dict[str, np.ndarray]


def apps(predictor: Any, random: np.random.Generator) -> Plan:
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


def links(predictor: Any, random: np.random.Generator) -> Plan:
    graph, names, network = Graph(), predictor.model.features, predictor.model.network
    terms = graph.filled(graph.input("features", (None, len(names))), 0)
    graph.outputs["score"] = trace(graph, network.model, [terms])
    samples = _with_gaps(random.random((SAMPLES, len(names))), random)
    definition = {"features": names, "relation": predictor.relation, "is_forecast": predictor.is_forecast}
    return Plan(graph, definition, {"features": samples}, {"score": network.predict(np.nan_to_num(samples))})


def context(predictor: Any, random: np.random.Generator) -> Plan:
    """All of `Recogniser.predict_proba`: filling gaps, standardising, and a network for each label."""
    graph, recogniser, names = Graph(), predictor.recogniser, predictor.inputs.features
    given, columns = graph.input("features", (None, len(recogniser.columns))), recogniser.columns
    samples = np.zeros((SAMPLES, len(names)), np.float32)
    identity, constant, answers = np.eye(recogniser.classes), np.zeros(recogniser.classes), []
    for label, (part, met) in enumerate(zip(recogniser.parts, recogniser.seen, strict=True)):
        spread = np.outer(met == 1, identity[label]) if recogniser.is_multiple else identity[met]
        if not hasattr(part, "network"):  # training saw one answer only
            constant += part.answer @ spread
            continue
        mean, deviation = part.scale
        value = graph.filled(given, np.where(np.isnan(recogniser.typical), mean, recogniser.typical))
        value = graph.each("multiply", graph.each("add", value, -mean), 1 / deviation)
        value = graph.each("maximum", graph.each("minimum", value, 10), -10)
        answers.append(graph.dense(trace(graph, part.network.model, [value]), spread))
        # The heavy tails reach the limit of 10 deviations.
        draws = random.standard_t(2, (SAMPLES, len(columns)))
        samples[:, columns] = _with_gaps(mean + np.nan_to_num(deviation, posinf=1) * draws, random)
    if not answers:
        raise MdfError("Training saw one answer only, so the model has no network. Train it on more labels.")
    graph.outputs["probabilities"] = reduce(partial(graph.each, "add"), answers, graph.constant(constant))
    definition = {
        "features": [names[column] for column in columns],
        "classes": predictor.classes,
        "several_labels": recogniser.is_multiple,
    }
    expected = {"probabilities": recogniser.predict_proba(samples)}
    return Plan(graph, definition, {"features": samples[:, columns]}, expected)


def pcars(predictor: Any, random: np.random.Generator) -> Plan:
    """The network as it treats a newcomer. What it learnt of each participant is erased."""
    graph, model, vocabulary = Graph(), predictor.model, predictor.vocabulary
    refuse_coordinates([name for name in vocabulary.coordinates if name in vocabulary.contexts])
    of_apps, of_categories, of_people, of_values = model.codes
    network = import_keras().models.clone_model(model.network.model)
    table, *others = model.network.model.get_weights()
    table = table.copy()
    table[of_people[of_people > 0]] = 0
    network.set_weights([table, *others])

    width = 2 + len(vocabulary.contexts)
    # The network takes the app, its category, the participant, each context, and last its bias's row.
    placing = np.delete(np.eye(width + 2), [2, width + 1], axis=0)
    bias = np.append(np.zeros(width + 1), len(table) - 1)
    fields = graph.dense(graph.input("codes", (None, width)), placing, bias)
    graph.outputs["score"] = trace(graph, network, [fields])

    def coded(names: list[str], codes: np.ndarray) -> dict[str, int]:
        return {name: code for name, code in zip(names, codes.tolist(), strict=False) if code}

    values, categories = coded(vocabulary.values, of_values), [*vocabulary.categories, None]
    definition = {
        "features": ["app", "category", *vocabulary.contexts],
        "codes": {
            "app": coded(vocabulary.apps, of_apps),
            "category": coded(vocabulary.categories, of_categories),
        }
        | {
            name: {
                key.removeprefix(f"{name}="): code
                for key, code in values.items()
                if key.startswith(f"{name}=")
            }
            for name in vocabulary.contexts
        },
        "categories": {
            app: categories[number]
            for app, number in zip(vocabulary.apps, vocabulary.app_categories, strict=True)
        },
    }
    choices = [of_apps, of_categories, *[of_values] * len(vocabulary.contexts)]
    samples = np.column_stack([random.choice(codes, SAMPLES) for codes in choices])
    expected = model.chances(np.insert(samples, 2, 0, axis=1))[:, None]
    return Plan(graph, definition, {"codes": samples}, {"score": expected})


def _with_gaps(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(random.random(samples.shape) < 0.1, np.nan, samples).astype(np.float32)


PLANS: dict[str, Callable[[Any, np.random.Generator], Plan]] = {
    "apps": apps,
    "links": links,
    "context": context,
    "pcars": pcars,
}
