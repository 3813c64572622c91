"""mdf's own model: gradient-boosted trees that correct a heavily penalised logistic regression.

Trees alone learn the habits of a study's few people, and a linear model carries over better to a new one.
So boosting starts from the linear model, and stops when held-out people, or later days, gain no more.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import lightgbm
import numpy as np
from scipy.special import softmax

from mdf.models.boosting import load_booster, save_booster, threads_for
from mdf.tasks.context.classifier import Classifier, Examples, at_most
from mdf.tasks.context.linear import Logistic

TREES: dict[str, Any] = {
    "learning_rate": 0.15,
    "num_leaves": 63,
    "min_data_in_leaf": 5,
    "lambda_l2": 1,
    "feature_fraction": 0.5,
    "max_bin": 31,
    "bin_construct_sample_cnt": 5000,
    "deterministic": True,
    "force_col_wise": True,  # otherwise chosen by a timing
    "verbosity": -1,
}
MOST_ROUNDS = 70
PATIENCE = 5
MOST_PER_CLASS = 20_000
PENALTY = 0.4  # per row
CLOCK_EMPHASIS = 5  # the hour means the same for everyone, unlike what their phones measure
DAMPING = 1  # of whatever tells people apart, which says little about someone new
FEW_ROWS = 30  # a person with fewer rows of a class does not get a whole person's say on it
RARITY = 0.25  # rare classes are fitted most closely, and so score too low on new rows


@dataclass(frozen=True, eq=False)
class BoostedTrees(Classifier):
    """Probabilities are those of a world where the classes are about equally common."""

    sees_past = True

    start: Logistic
    booster: lightgbm.Booster
    shift: np.ndarray  # added to the logits

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        totals = np.bincount(examples.labels) if examples.totals is None else examples.totals
        examples = examples.take(at_most(examples.labels, MOST_PER_CLASS, examples.seed))
        rounds = MOST_ROUNDS
        if parts := examples.held_out():
            rounds = _boost(parts[0], rounds, parts[1])[1].best_iteration or rounds
        return cls(*_boost(examples, rounds), -RARITY * np.log(totals))

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        logits = self.start.logits(features) + self.shift
        raw = self.booster.predict(features, raw_score=True, num_threads=threads_for(len(features)))
        corrections = np.reshape(raw, (len(features), -1))
        logits[:, -corrections.shape[1] :] += corrections  # of two classes, only the second has trees
        return softmax(logits, axis=1)

    def save(self, folder: Path) -> None:
        self.start.save(folder)
        np.save(folder / "shift.npy", self.shift)
        save_booster(self.booster, folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            Logistic.load(folder), load_booster(folder), np.load(folder / "shift.npy", allow_pickle=False)
        )


def _boost(
    examples: Examples, rounds: int, held: Examples | None = None
) -> tuple[Logistic, lightgbm.Booster]:
    counts = np.bincount(examples.labels)
    start = Logistic.weighted(
        examples,
        _weights(examples, np.full(len(counts), counts.mean())),
        penalty=PENALTY * len(examples.labels),
        limit=3,
        emphasis=np.where(examples.is_clock, CLOCK_EMPHASIS, 1),
        damping=DAMPING,
        tolerance=1e-2,
    )

    def dataset(rows: Examples, reference: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        # The trees see the classes at their own frequencies, which are added here and not when predicting.
        # That balances better than weights, under which a rare class's few rows are learnt by heart.
        logits = start.logits(rows.features) + np.log(counts)
        initial = logits if len(counts) > 2 else logits[:, 1] - logits[:, 0]
        return lightgbm.Dataset(rows.features, rows.labels, reference, _weights(rows, counts), None, initial)

    goal = (
        {"objective": "multiclass", "num_class": len(counts)} if len(counts) > 2 else {"objective": "binary"}
    )
    settings = TREES | goal | {"seed": examples.seed, "num_threads": examples.threads}
    training = dataset(examples)
    if held is None:
        return start, lightgbm.train(settings, training, rounds)
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    return start, lightgbm.train(settings, training, rounds, [dataset(held, training)], callbacks=[stop])


def _weights(examples: Examples, totals: np.ndarray) -> np.ndarray:
    """Weights that sum to `totals` by class, and give each person about the same say within a class."""
    cell = examples.people * len(totals) + examples.labels
    weights = 1 / (np.bincount(cell)[cell] + FEW_ROWS)
    return weights * totals[examples.labels] / np.bincount(examples.labels, weights)[examples.labels]
