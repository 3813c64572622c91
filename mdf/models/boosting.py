"""Gradient-boosted trees: the one place where mdf trains, runs, saves and loads LightGBM."""

import importlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from threadpoolctl import threadpool_info

from mdf._utils.extras import MissingExtraError, environment_while_loading

FILE = "trees.txt"
ROWS_PER_THREAD = 50_000  # with fewer, threads spend their time waiting for each other
_REPRODUCIBLE = {
    "deterministic": True,
    # Each feature is summed by one thread, so their number changes nothing. By default a timing decides.
    "force_col_wise": True,
    "verbosity": -1,
}
_END_OF_TREES = "end of trees\n"
_BY_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)
_BY_LEAF = ("leaf_value", "leaf_weight", "leaf_count")
_IS_CATEGORICAL = 1  # a bit of `decision_type`


def import_lightgbm() -> Any:
    """LightGBM, with threads that sleep while they wait, unless the user has chosen otherwise."""
    # By default OpenMP's threads spin, which is many times slower on a busy machine.
    try:
        with environment_while_loading(OMP_WAIT_POLICY=os.environ.get("OMP_WAIT_POLICY", "passive")):
            module = importlib.import_module("lightgbm")
            if sys.platform == "darwin":  # its OpenMP reads the variable at the first call, so make one
                threadpool_info()
            return module
    except OSError as error:
        if not re.search(r"libg?omp\.[\w.]*(so|dylib)", str(error)):
            raise
        raise MissingExtraError(
            "LightGBM needs the system's OpenMP library, which is missing. Install it: "
            "`apt install libgomp1`, `dnf install libgomp` or `brew install libomp`."
        ) from error


lightgbm = import_lightgbm()


def threads_for(rows: int) -> int:
    """How many threads so many rows deserve. POLARS_MAX_THREADS limits them, as it does those of polars."""
    return min(pl.thread_pool_size(), 1 + rows // ROWS_PER_THREAD)


@dataclass(frozen=True, eq=False)
class BoostingRows:
    """Rows to grow or to validate trees on."""

    dataset: Any  # a lightgbm.Dataset
    count: int

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        start: np.ndarray | None = None,
        categorical: Sequence[int] = (),
    ) -> Self:
        """NaN is an unknown feature. `start` has another model's raw scores, for the trees to correct."""
        dataset = lightgbm.Dataset(
            features,
            targets,
            weight=weights,
            init_score=start,
            categorical_feature=list(categorical) or "auto",
        )
        return cls(dataset, len(targets))

    def binned(self, settings: Mapping[str, Any], seed: int) -> Self:
        """Bin the features now and let go of them, so that several fits and subsets share the bins."""
        self.dataset.params = _parameters(settings, seed, threads_for(self.count))
        self.dataset.construct()
        return self

    def subset(self, is_kept: np.ndarray) -> "BoostingRows":
        """Some of the rows, once they are `binned`."""
        kept = np.flatnonzero(is_kept).tolist()
        return BoostingRows(self.dataset.subset(kept), len(kept))


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """A fitted LightGBM model. The same rows and seed give the same trees with any number of threads."""

    booster: Any  # a lightgbm.Booster

    @classmethod
    def fit(
        cls,
        rows: BoostingRows,
        settings: Mapping[str, Any],
        *,
        rounds: int,
        seed: int,
        validation: BoostingRows | None = None,
        patience: int = 10,
        threads: int | None = None,
    ) -> Self:
        """Boost for so many `rounds`, or until the loss on `validation` has not fallen for `patience` rounds.

        `settings` are LightGBM's parameters. Their `objective` is "binary", "multiclass", "regression", or a
        function from the raw scores to the gradients and hessians of the loss.
        """
        parameters = _parameters(settings, seed, threads or threads_for(rows.count))
        if callable(derivatives := settings.get("objective")):
            # LightGBM deep-copies its parameters, which for a bound method would copy all of its object.
            parameters["objective"] = lambda raw_scores, _: derivatives(raw_scores)
        if validation is None:
            return cls(lightgbm.train(parameters, rows.dataset, rounds))
        stop = lightgbm.early_stopping(patience, verbose=False)
        return cls(lightgbm.train(parameters, rows.dataset, rounds, [validation.dataset], callbacks=[stop]))

    @property
    def best_round(self) -> int:
        """The round with the lowest validation loss, from 1, or 0 if there was no validation."""
        return int(self.booster.best_iteration)

    @property
    def validation_loss(self) -> float:
        """The loss at `best_round`."""
        [loss] = self.booster.best_score["valid_0"].values()
        return float(loss)

    @property
    def feature_count(self) -> int:
        return int(self.booster.num_feature())

    def predict(self, features: np.ndarray, *, raw: bool = False, **settings: Any) -> np.ndarray:
        """A value for each row, or a column for each class under "multiclass".

        These are probabilities or numbers, as the objective has it, or with `raw` the sums of the trees.
        `settings` are LightGBM's parameters for prediction.
        """
        threads = threads_for(len(features))
        return np.asarray(self.booster.predict(features, raw_score=raw, num_threads=threads, **settings))

    def importances(self) -> np.ndarray:
        """Each feature's share of the gain of all splits."""
        gains = self.booster.feature_importance("gain")
        return gains / (gains.sum() or 1)

    def save(self, folder: Path) -> None:
        (folder / FILE).write_bytes(self.booster.model_to_string().encode())

    @classmethod
    def is_saved_in(cls, folder: Path) -> bool:
        return (folder / FILE).exists()

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Check the text before LightGBM sees it, since a damaged file makes it abort or loop forever."""
        # What follows the trees is for people to read.
        text, end, _ = (folder / FILE).read_text("utf-8").partition(_END_OF_TREES)
        if not (end and _is_sound_model(text)):
            raise ValueError(f"{FILE} is damaged")
        # Given the sizes, LightGBM reads the trees in threads, where any complaint of its own is an abort.
        without_sizes = re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)
        return cls(lightgbm.Booster(model_str=without_sizes + end))


def _parameters(settings: Mapping[str, Any], seed: int, threads: int) -> dict[str, Any]:
    return {**settings, **_REPRODUCIBLE, "seed": seed, "num_threads": threads}


def _is_sound_model(text: str) -> bool:
    """Whether the header agrees with the trees, and each tree is sound. A missing field raises KeyError."""
    head, *trees = re.split(r"(?m)^(?=Tree=)", text)
    header = _fields(head.removeprefix("tree\n"))
    features, classes = int(header["max_feature_idx"]) + 1, int(header["num_class"])
    objectives = [None, "binary sigmoid:1", "regression"]  # a function as the objective leaves no name
    if classes > 1:
        objectives = [f"multiclass num_class:{classes}"]
    return (
        text.isascii()
        and "\0" not in text
        and header["tree_sizes"].split() == [str(len(tree)) for tree in trees]
        and len(header["feature_names"].split()) == len(header["feature_infos"].split()) == features
        and int(header["num_tree_per_iteration"]) == classes >= 1
        and len(trees) % classes == 0
        and header.get("objective") in objectives
        and all(_is_sound_tree(_fields(tree), features) for tree in trees)
    )


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.rstrip("\n").split("\n"))


def _is_sound_tree(fields: dict[str, str], features: int) -> bool:
    """Whether a tree is whole, and points only to its own later nodes and to features that exist."""
    tree = {name: np.array(text.split(), np.float64) for name, text in fields.items()}
    leaves, categorical = int(fields["num_leaves"]), int(fields["num_cat"])
    if int(fields["is_linear"]) or len(tree["leaf_value"]) != leaves or leaves < 1:
        return False
    if not np.isfinite(tree["leaf_value"]).all():
        return False
    if leaves == 1:
        return categorical == 0
    if any(len(tree[n]) != leaves - 1 for n in _BY_SPLIT) or any(len(tree[n]) != leaves for n in _BY_LEAF):
        return False
    # A child is the number of a split or, if it is negative, of a leaf.
    children = np.array([fields["left_child"].split(), fields["right_child"].split()], np.int64)
    is_later_split = (children > np.arange(leaves - 1)) & (children < leaves - 1)
    is_leaf = (children < 0) & (children >= -leaves)
    tested = np.array(fields["split_feature"].split(), np.int64)
    # The threshold of a categorical split is the number of a set of categories.
    is_categorical = (np.array(fields["decision_type"].split(), np.int8) & _IS_CATEGORICAL) > 0
    sets = tree["threshold"][is_categorical]
    bounds = np.array(fields.get("cat_boundaries", "0").split(), np.int64)
    return bool(
        (is_later_split | is_leaf).all()
        and ((tested >= 0) & (tested < features)).all()
        and ((sets >= 0) & (sets < categorical)).all()
        and len(bounds) == categorical + 1
        and (np.diff(bounds, prepend=0) >= 0).all()
        and bounds[-1] == len(tree.get("cat_threshold", ()))
    )
