"""What `mdf convert` makes of a network of the pcars task."""

from typing import Any

import numpy as np

from mdf._utils.extras import import_keras
from mdf.conversion.graph import SAMPLES, Graph, Plan
from mdf.conversion.tracing import trace
from mdf.models.coordinates import refuse_coordinates
from mdf.tasks.pcars.data.vocabulary import Vocabulary

PARTICIPANT_COLUMN = 2


def export(predictor: Any, random: np.random.Generator) -> Plan:
    """The network as it treats a newcomer. What it learnt of each participant is erased."""
    model, vocabulary = predictor.model, predictor.vocabulary
    refuse_coordinates([name for name in vocabulary.coordinates if name in vocabulary.contexts])
    app_codes, category_codes, participant_codes, value_codes = model.codes
    embeddings, *other_weights = model.network.model.get_weights()
    embeddings = embeddings.copy()
    embeddings[participant_codes[participant_codes > 0]] = 0
    network = import_keras().models.clone_model(model.network.model)
    network.set_weights([embeddings, *other_weights])

    # The network takes the app, its category, the participant, each context, and last the code of its bias.
    # The file takes neither the participant nor that code, so a first layer puts them in as constants.
    width = 2 + len(vocabulary.contexts)
    spread_out = np.delete(np.eye(width + 2), [PARTICIPANT_COLUMN, width + 1], axis=0)
    constants = np.append(np.zeros(width + 1), len(embeddings) - 1)
    graph = Graph()
    inputs = graph.dense(graph.input("codes", (None, width)), spread_out, constants)
    graph.outputs["score"] = trace(graph, network, [inputs])

    choices = [app_codes, category_codes, *[value_codes] * len(vocabulary.contexts)]
    samples = np.column_stack([random.choice(codes, SAMPLES) for codes in choices])
    expected = model.probabilities(np.insert(samples, PARTICIPANT_COLUMN, 0, axis=1))[:, None]
    return Plan(graph, _definition(vocabulary, model.codes), {"codes": samples}, {"score": expected})


def _definition(vocabulary: Vocabulary, codes: list[np.ndarray]) -> dict[str, Any]:
    """What a phone needs to make the inputs: their order, each name's code, and each app's category."""
    app_codes, category_codes, _, value_codes = codes
    by_feature = {
        "app": _by_name(vocabulary.apps, app_codes),
        "category": _by_name(vocabulary.categories, category_codes),
    }
    values = _by_name(vocabulary.values, value_codes)
    for name in vocabulary.contexts:
        prefix = f"{name}="
        by_feature[name] = {key.removeprefix(prefix): values[key] for key in values if key.startswith(prefix)}
    categories = [*vocabulary.categories, None]  # -1 is unknown
    numbered = zip(vocabulary.apps, vocabulary.app_categories, strict=True)
    return {
        "features": ["app", "category", *vocabulary.contexts],
        "codes": by_feature,
        "categories": {app: categories[number] for app, number in numbered},
    }


def _by_name(names: list[str], codes: np.ndarray) -> dict[str, int]:
    return {name: code for name, code in zip(names, codes.tolist(), strict=False) if code}
