"""The paper's decision tree."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from mdf.models.storage import expect, is_tree
from mdf.tasks.pcars.samples import Classifier


@dataclass(frozen=True)
class TreeSettings:
    max_depth: int = 11
    min_samples_leaf: int = 1
    min_samples_split: int = 2


class PaperTree(Classifier):
    """The best tree of table 4 in Campana and Delmastro (2021), held as arrays so that it needs no pickle."""

    DEFAULTS = TreeSettings()
    GRID: ClassVar = {
        "max_depth": range(1, 51),
        "min_samples_leaf": range(1, 51),
        "min_samples_split": (2, 5, 10, 20, 50, 100),
    }

    def learn(self, fields: np.ndarray, is_use: np.ndarray, settings: Any, seed: int) -> None:
        from sklearn.tree import DecisionTreeClassifier

        fitted = DecisionTreeClassifier(**asdict(settings), random_state=seed).fit(fields, is_use)
        tree = fitted.tree_
        self.nodes = {
            "children": np.column_stack([tree.children_left, tree.children_right]),
            "field": tree.feature.copy(),
            "threshold": tree.threshold.copy(),
            "chance": tree.value[:, 0] @ fitted.classes_,
        }

    def chances(self, fields: np.ndarray) -> np.ndarray:
        children, field, threshold = (self.nodes[name] for name in ("children", "field", "threshold"))
        node, rows = np.zeros(len(fields), np.int64), np.arange(len(fields))
        while len(rows := rows[field[node[rows]] >= 0]):
            at = node[rows]
            node[rows] = children[at, (fields[rows, field[at]] > threshold[at]).view(np.int8)]
        return self.nodes["chance"][node]

    def check(self, participants: int, apps: int, contexts: int) -> None:
        nodes = self.nodes
        expect(len({len(array) for array in nodes.values()}) == 1 and np.isfinite(nodes["chance"]).all())
        # A sample is an app, its category, a participant and the contexts.
        expect(is_tree(nodes["field"] >= 0, nodes["children"], nodes["field"], 3 + contexts))

    def save(self, folder: Path) -> None:
        super().save(folder)
        np.savez(folder / "tree.npz", allow_pickle=False, **self.nodes)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = super().load(folder)
        with np.load(folder / "tree.npz", allow_pickle=False) as stored:
            model.nodes = dict(stored)
        return model
