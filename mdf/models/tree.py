"""A decision tree that scikit-learn grows, held as plain arrays so that it is saved without pickle."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mdf.models.storage import StoredArrays, expect, load_arrays

_OLDER_FILE = "tree.npz"  # a binary tree, as P-CARS models used to store it


@dataclass(frozen=True)
class TreeSettings:
    """The limits on a tree's growth, by scikit-learn's names."""

    max_depth: int
    min_samples_leaf: int
    min_samples_split: int


@dataclass(frozen=True, eq=False)
class DecisionTree(StoredArrays):
    """Each array has an entry per node, and node 0 is the root."""

    left: np.ndarray  # the child for values up to the threshold, or -1 in a leaf
    right: np.ndarray
    feature: np.ndarray  # the column that is tested
    threshold: np.ndarray
    unknown_goes_left: np.ndarray
    shares: np.ndarray  # of each class among the node's training rows; for a number, its mean in one column

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, settings: TreeSettings, seed: int) -> Self:
        """Integer or boolean `targets` are classes, from 0, and floats are numbers. NaN is unknown."""
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # predicting needs neither

        is_number = targets.dtype.kind == "f"
        grower = DecisionTreeRegressor if is_number else DecisionTreeClassifier
        grown = grower(**asdict(settings), random_state=seed).fit(np.asfortranarray(features), targets)
        nodes, shares = grown.tree_, grown.tree_.value[:, 0]
        if not is_number:  # scikit-learn has no column for a class that it did not meet
            shares = np.zeros((nodes.node_count, int(targets.max()) + 1))
            shares[:, grown.classes_.astype(int)] = nodes.value[:, 0]
        splits = (nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold)
        left, right, feature, threshold = map(np.array, splits)
        return cls(left, right, feature, threshold, nodes.missing_go_to_left.astype(bool), shares)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """For each row, the probability of each class, or the number in a single column."""
        children = np.column_stack([self.right, self.left])
        reached, walking = np.zeros(len(features), np.int64), np.arange(len(features))
        while len(walking := walking[self.left[reached[walking]] >= 0]):
            node = reached[walking]
            value = features[walking, self.feature[node]]
            goes_left = value <= self.threshold[node]
            if features.dtype.kind == "f":
                goes_left |= np.isnan(value) & self.unknown_goes_left[node]
            reached[walking] = children[node, goes_left.view(np.int8)]
        return self.shares[reached]

    def check(self, columns: int) -> None:
        """Expect each split to test one of so many `columns` and lead to later nodes, so that a walk ends."""
        expect(len({len(array) for array in vars(self).values()}) == 1 and np.isfinite(self.shares).all())
        splits = np.flatnonzero(self.left >= 0)
        for children in (self.left[splits], self.right[splits]):
            expect(((children > splits) & (children < len(self.left))).all())
        expect(np.isin(self.feature[splits], np.arange(columns)).all())

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / _OLDER_FILE).exists():
            return super().load(folder)
        nodes = load_arrays(folder / _OLDER_FILE)
        left, right = nodes["children"].T
        shares = np.column_stack([1 - nodes["chance"], nodes["chance"]])
        return cls(left, right, nodes["field"], nodes["threshold"], np.zeros(len(left), bool), shares)
