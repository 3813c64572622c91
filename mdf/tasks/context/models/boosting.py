"""mdf's own context model: gradient-boosted trees that correct a heavily penalised logistic regression.

Trees alone learn the habits of a study's few people, and a linear model carries over better to a new one.
So boosting starts from the linear model, and stops when held-out people, or later days, gain no more.
"""

from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from mdf.models.boosting import BoostedTrees, BoostingRows
from mdf.models.linear import Damping, LinearModel
from mdf.models.storage import load_array, save_array
from mdf.tasks.context.data.types import Queries, TrainingSet, sample_per_class

PARAMETERS: dict[str, Any] = {
    "learning_rate": 0.15,
    "num_leaves": 63,
    "min_data_in_leaf": 5,
    "lambda_l2": 1,
    "feature_fraction": 0.5,
    "max_bin": 31,
    "bin_construct_sample_cnt": 5000,
}
MOST_ROUNDS = 70
PATIENCE = 5
MOST_PER_CLASS = 20_000
PENALTY = 0.4  # of the linear model, per row
CLOCK_EMPHASIS = 5  # the hour means the same for everyone, unlike what their phones measure
DAMPING = 1  # of whatever tells people apart, which says little about someone new
FEW_ROWS = 30  # a person with fewer rows of a class does not get a whole person's say on it
RARITY = 0.25  # rare classes are fitted most closely, and so score too low on new rows


class ContextBooster:
    """Its probabilities are those of a world where the classes are about equally common."""

    sees_past, is_thread_safe = True, True

    linear: LinearModel
    trees: BoostedTrees
    shift: np.ndarray  # added to each class's logit

    def fit(self, training: TrainingSet) -> Self:
        training = training.take(sample_per_class(training.labels, MOST_PER_CLASS, training.seed))
        rounds = MOST_ROUNDS
        if parts := training.validation():
            inner_training, validation = parts
            _, trial = _boost(inner_training, rounds, validation)
            rounds = trial.best_round or rounds
        self.linear, self.trees = _boost(training, rounds)
        self.shift = -RARITY * np.log(training.class_totals)
        return self

    def predict(self, queries: Queries) -> np.ndarray:
        logits = self.linear.logits(queries.features) + self.shift
        corrections = self.trees.predict(queries.features, raw=True).reshape(len(queries), -1)
        logits[:, -corrections.shape[1] :] += corrections  # of two classes, only the second has trees
        return softmax(logits, axis=1)

    def save(self, folder: Path) -> None:
        self.linear.save(folder)
        self.trees.save(folder)
        save_array(folder / "shift.npy", self.shift)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.linear, model.trees = LinearModel.load(folder), BoostedTrees.load(folder)
        model.shift = load_array(folder / "shift.npy")
        return model


def _boost(
    training: TrainingSet, rounds: int, validation: TrainingSet | None = None
) -> tuple[LinearModel, BoostedTrees]:
    counts = np.bincount(training.labels)
    is_binary = len(counts) == 2
    linear = LinearModel.fit(
        training.features,
        training.labels,
        _weights(training, np.full(len(counts), counts.mean())),
        penalty=PENALTY * len(training),
        limit=3,
        emphasis=np.where(training.is_clock, CLOCK_EMPHASIS, 1),
        damping=Damping(DAMPING, training.people, is_exempt=training.is_clock),
        tolerance=1e-2,
    )

    def boosting_rows(rows: TrainingSet) -> BoostingRows:
        # The trees see the classes at their own frequencies, which are added here and not when predicting.
        # That balances better than weights, under which a rare class's few rows are learnt by heart.
        logits = linear.logits(rows.features) + np.log(counts)
        start = logits[:, 1] - logits[:, 0] if is_binary else logits
        return BoostingRows.of(rows.features, rows.labels, _weights(rows, counts), start=start)

    objective = (
        {"objective": "binary"} if is_binary else {"objective": "multiclass", "num_class": len(counts)}
    )
    trees = BoostedTrees.fit(
        boosting_rows(training),
        PARAMETERS | objective,
        rounds=rounds,
        seed=training.seed,
        validation=None if validation is None else boosting_rows(validation),
        patience=PATIENCE,
        threads=training.threads,
    )
    return linear, trees


def _weights(rows: TrainingSet, totals: np.ndarray) -> np.ndarray:
    """Weights that sum to `totals` by class, and give each person about the same say within a class."""
    person_and_class = rows.people * len(totals) + rows.labels
    weights = 1 / (np.bincount(person_and_class)[person_and_class] + FEW_ROWS)
    return weights * totals[rows.labels] / np.bincount(rows.labels, weights)[rows.labels]
