"""What `mdf convert` makes of a network of the context task."""

from functools import partial, reduce
from typing import Any

import numpy as np

from mdf._utils.errors import MdfError
from mdf.conversion.graph import Graph
from mdf.conversion.plan import SAMPLES, Plan, with_gaps
from mdf.conversion.tracing import trace


def export(predictor: Any, random: np.random.Generator) -> Plan:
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
        samples[:, columns] = with_gaps(mean + np.nan_to_num(deviation, posinf=1) * draws, random)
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
