"""The simple context models, which see one minute: logistic regression and the paper's tree."""

from pathlib import Path
from typing import Self

import numpy as np

from mdf.models.linear import LinearModel
from mdf.models.tree import DecisionTree, TreeSettings
from mdf.tasks.context.data.types import Queries, TrainingSet
from mdf.tasks.context.models.base import best_settings

# The best in table 3 of Campana and Delmastro (2021), and its grid. Leaves of 45 rows need 90 to split.
BEST_TREE = TreeSettings(max_depth=15, min_samples_leaf=45, min_samples_split=90)
TREE_GRID = {
    "max_depth": range(1, 51),
    "min_samples_leaf": range(2, 51),
    "min_samples_split": (5, 10, 20, 50, 100),
}


class BalancedLogistic:
    """Logistic regression in which every class has the same total weight."""

    sees_past, is_thread_safe = False, True

    linear: LinearModel

    def fit(self, training: TrainingSet) -> Self:
        counts = np.bincount(training.labels)
        weights = (counts.mean() / counts)[training.labels]
        self.linear = LinearModel.fit(training.features, training.labels, weights)
        return self

    def predict(self, queries: Queries) -> np.ndarray:
        return self.linear.predict(queries.features)

    def save(self, folder: Path) -> None:
        self.linear.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.linear = LinearModel.load(folder)
        return model


class ContextTree:
    """The paper's decision tree, with no class weights."""

    sees_past, is_thread_safe = False, True

    tree: DecisionTree

    def fit(self, training: TrainingSet) -> Self:
        return self._grow(training, best_settings(self._grow, training, BEST_TREE, TREE_GRID))

    def predict(self, queries: Queries) -> np.ndarray:
        return self.tree.predict(queries.features)

    def check(self, columns: int) -> None:
        self.tree.check(columns)

    def save(self, folder: Path) -> None:
        self.tree.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.tree = DecisionTree.load(folder)
        return model

    def _grow(self, training: TrainingSet, settings: TreeSettings) -> Self:
        self.tree = DecisionTree.fit(training.features, training.labels, settings, training.seed)
        return self
