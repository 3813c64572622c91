"""The recommender `tree`, the paper's decision tree."""

from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from mdf.models.tree import DecisionTree, TreeSettings
from mdf.tasks.pcars.models.classifier import SampleClassifier


class SampleTree(SampleClassifier):
    """The best tree of table 4 in Campana and Delmastro (2021)."""

    DEFAULTS = TreeSettings(max_depth=11, min_samples_leaf=1, min_samples_split=2)
    GRID: ClassVar = {
        "max_depth": range(1, 51),
        "min_samples_leaf": range(1, 51),
        "min_samples_split": (2, 5, 10, 20, 50, 100),
    }

    tree: DecisionTree

    def learn(self, inputs: np.ndarray, is_use: np.ndarray, settings: Any, seed: int) -> None:
        self.tree = DecisionTree.fit(inputs, is_use, settings, seed)

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        # A tree that met only negatives has no column for uses, and the sum is then 0.
        return self.tree.predict(inputs)[:, 1:].sum(axis=1)

    def check(self, participants: int, apps: int, contexts: int) -> None:
        self.tree.check(3 + contexts)  # the app, its category and the participant come first

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.tree.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = super().load(folder)
        model.tree = DecisionTree.load(folder)
        return model
