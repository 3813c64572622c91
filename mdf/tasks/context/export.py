"""What `mdf convert` makes of a network of the context task."""

from functools import partial, reduce
from typing import Any

import numpy as np

from mdf._utils.errors import MdfError
from mdf.conversion.graph import SAMPLES, Graph, Plan, with_gaps
from mdf.conversion.tracing import trace
from mdf.models.numerics import MOST_DEVIATIONS


def export(predictor: Any, random: np.random.Generator) -> Plan:
    """All of `ContextPipeline.predict`: filling gaps, standardising, and a network for each label."""
    graph, pipeline, names = Graph(), predictor.pipeline, predictor.layout.features
    columns = pipeline.columns
    given = graph.input("features", (None, len(columns)))
    samples = np.zeros((SAMPLES, len(names)), np.float32)
    identity, constant, answers = np.eye(pipeline.class_count), np.zeros(pipeline.class_count), []
    for label, (model, seen) in enumerate(zip(pipeline.models, pipeline.seen_classes, strict=True)):
        # This matrix puts the model's outputs into their columns of the result.
        placement = np.outer(seen == 1, identity[label]) if pipeline.is_multilabel else identity[seen]
        if not hasattr(model, "network"):  # training saw one answer only
            constant += model.answer @ placement
            continue
        mean, deviation = model.scale
        value = graph.filled(given, np.where(np.isnan(pipeline.medians), mean, pipeline.medians))
        value = graph.each("multiply", graph.each("add", value, -mean), 1 / deviation)
        value = graph.each("maximum", graph.each("minimum", value, MOST_DEVIATIONS), -MOST_DEVIATIONS)
        answers.append(graph.dense(trace(graph, model.network.model, [value]), placement))
        # The samples check the converted file, and their heavy tails reach the limit on deviations.
        draws = random.standard_t(2, (SAMPLES, len(columns)))
        samples[:, columns] = with_gaps(mean + np.nan_to_num(deviation, posinf=1) * draws, random)
    if not answers:
        raise MdfError("Training saw one answer only, so the model has no network. Train it on more labels.")
    graph.outputs["probabilities"] = reduce(partial(graph.each, "add"), answers, graph.constant(constant))
    definition = {
        "features": [names[column] for column in columns],
        "classes": predictor.classes,
        "several_labels": pipeline.is_multilabel,
    }
    expected = {"probabilities": pipeline.predict(samples)}
    return Plan(graph, definition, {"features": samples[:, columns]}, expected)
