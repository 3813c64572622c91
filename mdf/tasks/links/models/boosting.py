"""mdf's own link model: gradient-boosted trees over structure, recency, rhythm and the other layers."""

from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Self

import numpy as np

from mdf.models.boosting import BoostedTrees, BoostingRows
from mdf.models.storage import expect
from mdf.tasks.links.data.types import Queries, TrainingSet
from mdf.tasks.links.models.base import LinkModel, query_features, training_table
from mdf.tasks.links.models.features import pair_features

PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.04,
    "lambda_l2": 30,
    "max_delta_step": 2,  # with one link in 10,000 pairs, the first steps would otherwise overshoot
    "feature_fraction": 0.25,
    "extra_trees": True,  # random thresholds, since a few days or a few hundred edges cannot pin them down
    "max_bin": 63,
}


@dataclass(frozen=True)
class LinkBoosterSettings:
    trees: int = 300
    leaves: int = 5
    leaf_size: int = 30


class LinkBooster(LinkModel):
    """Scores a pair by its probability of being linked."""

    DEFAULTS = LinkBoosterSettings()
    GRID = MappingProxyType({"trees": (150, 300, 600), "leaves": (5, 15, 31), "leaf_size": (10, 30, 100)})

    trees: BoostedTrees

    def learn(self, training: TrainingSet) -> None:
        self.features, features, linked, weights = training_table(training.batches(), pair_features)
        leaf_size = min(self.settings.leaf_size, max(len(linked) // 20, 1))  # so that a tiny graph splits too
        self.trees = BoostedTrees.fit(
            BoostingRows.of(features, linked, weights),
            PARAMETERS | {"num_leaves": self.settings.leaves, "min_data_in_leaf": leaf_size},
            rounds=self.settings.trees,
            seed=self.seed,
        )

    def predict(self, queries: Queries) -> np.ndarray:
        return self.trees.predict(query_features(queries, pair_features, self.features))

    @property
    def importances(self) -> dict[str, float]:
        """Each feature's share of the gain of all splits."""
        return dict(zip(self.features, self.trees.importances().tolist(), strict=True))

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.trees.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = super().load(folder)
        model.trees = BoostedTrees.load(folder)
        return model

    def check(self) -> None:
        expect(self.trees.feature_count == len(self.features))
