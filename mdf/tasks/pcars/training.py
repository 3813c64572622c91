"""`mdf train pcars`."""

import pkgutil
from pathlib import Path
from typing import Any

import numpy as np

from mdf.features.app_history import APP_FEATURES
from mdf.models.coordinates import coordinate_columns, left_out, spells_coordinates
from mdf.models.storage import OtherFeaturesError, typed, typed_fields
from mdf.tasks.app_studies import key_of
from mdf.tasks.pcars.data import EVENTS, read_rows, table_of
from mdf.tasks.pcars.models import MODELS
from mdf.tasks.pcars.predictor import AppPredictor
from mdf.tasks.pcars.protocols import fitted
from mdf.tasks.pcars.situations import sources_of
from mdf.tasks.pcars.vocabulary import FIXED, Vocabulary
from mdf.tasks.task import TrainingRun


def fit(training: TrainingRun) -> AppPredictor:
    study, options = training.study, training.options
    table = table_of(study, options.table)
    rows, _ = read_rows(study, options)
    rows = rows if table == EVENTS else rows.filter("used").with_columns(_asked=False)
    context = [name for name in rows.columns if name not in FIXED]
    named = coordinate_columns(study.schema(table))
    if located := [name for name in context if name in named or spells_coordinates(rows[name])]:
        training.say(left_out(located))
        rows = rows.drop(located)
    vocabulary = Vocabulary.of(rows)
    _, uses = vocabulary.encode(rows)
    model = fitted(pkgutil.resolve_name(MODELS[training.model]), uses, training.seed, options)
    sources = sources_of(study) if table == EVENTS and options.context else []
    popularity = np.bincount(uses.app).tolist()
    return AppPredictor(model, vocabulary, table, sources, popularity, key_of(study))


def load(folder: Path, model: str, definition: dict[str, Any]) -> AppPredictor:
    if definition["history_features"] != list(APP_FEATURES):
        raise OtherFeaturesError
    kinds = {"table": str, "sources": list[str], "popularity": list[int], "study_key": str | None}
    return AppPredictor(
        pkgutil.resolve_name(MODELS[model]).load(folder),
        typed_fields(Vocabulary(**definition["vocabulary"])),
        *(typed(definition[name], kind) for name, kind in kinds.items()),
    )
