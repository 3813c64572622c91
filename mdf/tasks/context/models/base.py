"""What the context models share: the fallback when there is nothing to learn, and the search of settings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from mdf.models.search import Grid, Settings, search
from mdf.models.storage import StoredArrays, load_arrays, save_arrays
from mdf.tasks.context.data.types import Queries, TrainingSet
from mdf.tasks.metrics import classification_metrics


class Majority:
    """Always names the commonest training label. Before it is fitted, it knows of one class."""

    sees_past, is_thread_safe = False, True

    def __init__(self) -> None:
        self.answer = np.ones(1)

    def fit(self, training: TrainingSet) -> Self:
        counts = np.bincount(training.labels)
        # Class shares would differ between folds, and so move the pooled AUROC off one half.
        self.answer = np.eye(len(counts))[counts.argmax()]
        return self

    def predict(self, queries: Queries) -> np.ndarray:
        return np.tile(self.answer, (len(queries), 1))

    def save(self, folder: Path) -> None:
        save_arrays(folder / StoredArrays.FILE, {"answer": self.answer})

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.answer = load_arrays(folder / StoredArrays.FILE)["answer"]
        return model


def best_settings(
    fit: Callable[[TrainingSet, Settings], Any], training: TrainingSet, defaults: Settings, grid: Grid
) -> Settings:
    """With the option `search`, the settings whose model has the best validation AUROC, as in the paper."""
    trials = training.options.search
    if not trials or not (parts := training.validation(or_random=True)):
        return defaults
    inner_training, validation = parts

    def score(settings: Settings) -> float:
        probabilities = fit(inner_training, settings).predict(Queries(validation.features))
        return classification_metrics(validation.labels, probabilities)["auroc"]

    return search(defaults, grid, score, trials, training.seed)
