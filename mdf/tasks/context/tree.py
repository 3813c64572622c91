"""The paper's decision tree."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from mdf.models.storage import expect, is_tree
from mdf.tasks.context.classifier import Classifier, Examples, searched

GRID = {
    "max_depth": range(1, 51),
    "min_samples_leaf": range(2, 51),
    "min_samples_split": (5, 10, 20, 50, 100),
}


@dataclass(frozen=True)
class TreeSettings:
    """The best in table 3 of Campana and Delmastro (2021). Leaves of 45 rows need 90 to split."""

    max_depth: int = 15
    min_samples_leaf: int = 45
    min_samples_split: int = 90


@dataclass(frozen=True, eq=False)
class Tree(Classifier):
    """Grown by scikit-learn with no class weights, and held as one array entry per node."""

    left: np.ndarray  # -1 in a leaf
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    unknown_goes_left: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        return cls._grown(examples, searched(cls._grown, examples, TreeSettings(), GRID))

    @classmethod
    def _grown(cls, examples: Examples, settings: TreeSettings) -> Self:
        grower = DecisionTreeClassifier(**asdict(settings), random_state=examples.seed)
        nodes = grower.fit(np.asfortranarray(examples.features), examples.labels).tree_
        arrays = (nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold)
        return cls(*arrays, nodes.missing_go_to_left.astype(bool), nodes.value[:, 0])

    def check(self, columns: int) -> None:
        expect(len({len(array) for array in vars(self).values()}) == 1 and np.isfinite(self.shares).all())
        expect(is_tree(self.left >= 0, np.column_stack([self.left, self.right]), self.feature, columns))

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        reached = np.zeros(len(features), dtype=np.int64)
        while len(rows := np.flatnonzero(self.left[reached] >= 0)):
            node = reached[rows]
            value = features[rows, self.feature[node]]
            goes_left = np.where(np.isnan(value), self.unknown_goes_left[node], value <= self.threshold[node])
            reached[rows] = np.where(goes_left, self.left[node], self.right[node])
        return self.shares[reached]
