"""A user's scikit-learn classifier, in the place of the trees of `lightgbm`."""

import numpy as np

from mdf._utils.errors import MdfError
from mdf.models.estimator import Estimator
from mdf.tasks.apps.baselines.learned import TrainingSample
from mdf.tasks.apps.baselines.lightgbm import CandidateTrees, feature_rows
from mdf.tasks.apps.options import NEXT_APP
from mdf.tasks.apps.queries import TrainingSet
from mdf.tasks.apps.scoring import best_cutoff


class CandidateEstimator(CandidateTrees):
    """The cutoff is chosen on validation days. Then the classifier is fitted again, on all days."""

    def __init__(self, estimator: Estimator) -> None:
        super().__init__()
        self.unfitted = self.estimator = estimator

    def learn(self, data: TrainingSet) -> None:
        super().learn(data)
        if self.fallback:  # whose scores would pass for the classifier's
            raise MdfError(
                "No training query has an earlier use for a classifier to learn from. Add app uses."
            )

    def train(self, data: TrainingSet, sample: TrainingSample) -> None:
        is_candidate = sample.inputs.apps >= 0
        query_of_row = np.nonzero(is_candidate)[0]
        rows, labels = feature_rows(sample.inputs), sample.used[is_candidate]
        weights = sample.weights[query_of_row]
        if self.protocol != NEXT_APP:
            fitting = sample.is_fitting[query_of_row]
            self.estimator = self.unfitted.fit(rows[fitting], labels[fitting], data.seed, weights[fitting])
            queries, answers = data.validation()
            scores = map(self.scores, queries.participants)
            self.cutoff, self.validation_score = best_cutoff(queries, answers, scores)
        self.estimator = self.unfitted.fit(rows, labels, data.seed, weights)

    def row_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self.estimator.predict(rows)[:, 1]
