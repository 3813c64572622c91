"""What `mdf convert` makes of a network of the pcars task."""

from typing import Any

import numpy as np

from mdf._utils.extras import import_keras
from mdf.conversion.graph import Graph
from mdf.conversion.plan import SAMPLES, Plan
from mdf.conversion.tracing import trace
from mdf.models.coordinates import refuse_coordinates


def export(predictor: Any, random: np.random.Generator) -> Plan:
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
    expected = model.probabilities(np.insert(samples, 2, 0, axis=1))[:, None]
    return Plan(graph, definition, {"codes": samples}, {"score": expected})
