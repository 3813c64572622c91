"""A user's scikit-learn classifier as a context model, on the inputs of `lightgbm`."""

from typing import Self

import numpy as np

from mdf.models.estimator import Estimator
from mdf.tasks.context.data.types import Queries, TrainingSet


class ContextEstimator:
    """Gives the classifier's probabilities. Classes are weighted only if its own settings ask for that."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, training: TrainingSet) -> Self:
        self.class_count = len(training.classes)
        self.estimator = self.estimator.fit(training.features, training.labels, training.seed)
        return self

    def predict(self, queries: Queries) -> np.ndarray:
        return self.estimator.predict(queries.features, self.class_count)
