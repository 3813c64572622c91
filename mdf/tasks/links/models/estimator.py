"""A user's scikit-learn classifier as a link model, on the features of `lightgbm`."""

from typing import Self

import numpy as np

from mdf.models.estimator import Estimator
from mdf.tasks.links.data.types import Queries, TrainingSet
from mdf.tasks.links.models.base import query_features, training_table
from mdf.tasks.links.models.features import pair_features


class LinkEstimator:
    """Scores a pair by the classifier's probability that it is linked."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, training: TrainingSet) -> Self:
        self.names, features, linked, weights = training_table(training.batches(), pair_features)
        self.estimator = self.estimator.fit(features, linked, training.seed, weights)
        return self

    def predict(self, queries: Queries) -> np.ndarray:
        return self.estimator.predict(query_features(queries, pair_features, self.names))[:, 1]
