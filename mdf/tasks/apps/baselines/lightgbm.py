"""Gradient-boosted trees that score each of a participant's likeliest apps."""

from pathlib import Path
from typing import Any

import numpy as np

from mdf.models.boosting import BoostedTrees, BoostingRows
from mdf.tasks.apps.baselines.learned import (
    CandidateEncoder,
    CandidateFeatures,
    LearnedBaseline,
    TrainingSample,
)
from mdf.tasks.apps.options import NEXT_APP, SLOTS
from mdf.tasks.apps.queries import AppScores, ParticipantQueries, TrainingSet
from mdf.tasks.apps.scoring import best_cutoff

TRAINING_ROWS = 360_000
CANDIDATES, RANKED_CANDIDATES = 12, 24
LEAVES = (15, 63)
MOST_TREES = 200
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "max_bin": 63,
    "feature_fraction": 0.4,
    "lambda_l2": 10.0,
}
# Most candidates of most slots are hopeless, so no more trees are added once the probability is below 1%.
_STOP_EARLY = {"pred_early_stop": True, "pred_early_stop_freq": 10, "pred_early_stop_margin": 9.2}


class CandidateTrees(LearnedBaseline):
    """The leaves, trees and cutoff are chosen on validation days. Then the trees are grown on all days."""

    trees: BoostedTrees

    @property
    def extractor(self) -> CandidateEncoder:
        return CandidateEncoder(
            RANKED_CANDIDATES if self.protocol == NEXT_APP else CANDIDATES, self.slot_seconds
        )

    @property
    def sample_size(self) -> int:
        return TRAINING_ROWS // self.extractor.candidates

    def train(self, data: TrainingSet, sample: TrainingSample) -> None:
        is_candidate = sample.inputs.apps >= 0
        query_of_row = np.nonzero(is_candidate)[0]
        labels, weights = sample.used[is_candidate], sample.weights[query_of_row]
        rows = BoostingRows.of(feature_rows(sample.inputs), labels, weights).binned(PARAMETERS, data.seed)
        fitting = rows.subset(sample.is_fitting[query_of_row])
        validation = rows.subset(sample.is_validation[query_of_row])
        trials = {
            leaves: BoostedTrees.fit(
                fitting,
                PARAMETERS | {"num_leaves": leaves},
                rounds=MOST_TREES,
                seed=data.seed,
                validation=validation,
            )
            for leaves in LEAVES
        }
        leaves = min(trials, key=lambda leaves: trials[leaves].validation_loss)
        self.trees, rounds = trials[leaves], max(trials[leaves].best_round, 1)
        self.settings = {"num_leaves": leaves, "num_iterations": rounds}

        queries, answers = data.validation()
        scores = map(self.scores, queries.participants)
        self.cutoff, self.validation_score = best_cutoff(queries, answers, scores)
        self.trees = BoostedTrees.fit(
            rows, PARAMETERS | {"num_leaves": leaves}, rounds=rounds, seed=data.seed
        )

    def scores(self, asked: ParticipantQueries) -> AppScores:
        return self.extractor.scores(self._probabilities, asked)

    def row_probabilities(self, rows: np.ndarray) -> np.ndarray:
        settings: dict[str, Any] = _STOP_EARLY if self.protocol == SLOTS else {}
        return self.trees.predict(rows, **settings)

    def save_weights(self, folder: Path) -> None:
        self.trees.save(folder)

    def load_weights(self, folder: Path) -> None:
        self.trees = BoostedTrees.load(folder)

    def _probabilities(self, inputs: CandidateFeatures) -> np.ndarray:
        values, rows = np.zeros(inputs.apps.shape, np.float32), feature_rows(inputs)
        if len(rows):
            values[inputs.apps >= 0] = self.row_probabilities(rows)
        return values


def feature_rows(inputs: CandidateFeatures) -> np.ndarray:
    """A row for each candidate: its own features, those of its query, and its rank among the candidates."""
    is_candidate, own_width = inputs.apps >= 0, inputs.features.shape[2]
    rows = np.empty((is_candidate.sum(), own_width + inputs.moment.shape[1] + 1), np.float32)
    row_numbers = is_candidate.cumsum().reshape(is_candidate.shape) - 1
    for rank, has_rank in enumerate(is_candidate.T):  # a rank at a time, so that no row is held twice
        filled = row_numbers[has_rank, rank]
        rows[filled, :own_width] = inputs.features[has_rank, rank]
        rows[filled, own_width:-1] = inputs.moment[has_rank]
        rows[filled, -1] = rank
    return rows
