"""Gradient-boosted trees over structure, recency, rhythm and the other layers."""

from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import lightgbm
import numpy as np

from mdf.models.boosting import load_booster, save_booster, threads_for
from mdf.models.storage import expect
from mdf.tasks.links.features import describe
from mdf.tasks.links.folds import Course
from mdf.tasks.links.known import Known
from mdf.tasks.links.model import LinkModel


@dataclass(frozen=True)
class TreeSettings:
    trees: int = 300
    leaves: int = 5
    leaf_size: int = 30


class BoostedTrees(LinkModel):
    """Thresholds are drawn at random: a few days, or a few hundred edges, cannot pin them down."""

    defaults = TreeSettings()
    grid = MappingProxyType({"trees": (150, 300, 600), "leaves": (5, 15, 31), "leaf_size": (10, 30, 100)})

    def fit(self, course: Course) -> None:
        features, linked, weights = self.examples(course.lessons(), describe)
        settings = {
            "objective": "binary",
            "learning_rate": 0.04,
            "num_leaves": self.settings.leaves,
            "min_data_in_leaf": min(self.settings.leaf_size, max(len(linked) // 20, 1)),
            "lambda_l2": 30,
            "max_delta_step": 2,  # with one link in 10,000 pairs, the first steps would otherwise overshoot
            "feature_fraction": 0.25,
            "extra_trees": True,
            "max_bin": 63,
            "seed": self.seed,
            "deterministic": True,
            "force_col_wise": True,  # otherwise chosen by a timing
            "num_threads": threads_for(len(linked)),
            "verbosity": -1,
        }
        examples = lightgbm.Dataset(features, linked, weight=weights)
        self.booster = lightgbm.train(settings, examples, self.settings.trees)

    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        features = self.matrix(known, pairs, describe)
        return np.asarray(self.booster.predict(features, num_threads=threads_for(len(pairs))))

    def importances(self) -> dict[str, float]:
        """Each feature's share of the gain of all splits."""
        gains = self.booster.feature_importance("gain")
        return dict(zip(self.features, (gains / (gains.sum() or 1)).tolist(), strict=True))

    def save(self, folder: Path) -> None:
        save_booster(self.booster, folder)

    def restore(self, folder: Path) -> None:
        self.booster = load_booster(folder)

    def check(self) -> None:
        expect(self.booster.num_feature() == len(self.features))
