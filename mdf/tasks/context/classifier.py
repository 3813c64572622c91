"""What a context model is, and the simplest one."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from mdf.models.search import Grid, search
from mdf.tasks.metrics import classification_metrics
from mdf.tasks.splits import stratified_folds

MODELS = {
    "majority": "mdf.tasks.context.classifier:Majority",
    "logistic": "mdf.tasks.context.linear:Logistic",
    "tree": "mdf.tasks.context.tree:Tree",
    "network": "mdf.tasks.context.network:PaperNetwork",
    "lightgbm": "mdf.tasks.context.boosting:BoostedTrees",
}
Settings = TypeVar("Settings")


@dataclass(frozen=True, eq=False)
class Examples:
    """Training rows, and how to learn from them."""

    features: np.ndarray  # NaN for unknown
    labels: np.ndarray  # numbered from 0, with none skipped
    people: np.ndarray  # each row's participant, numbered
    is_validation: np.ndarray  # held out as test rows are, by person or by day; none if rows have neither
    is_clock: np.ndarray  # by column
    seed: int = 0
    trials: int = 0
    threads: int = 1
    totals: np.ndarray | None = None  # rows per class, if these were drawn from more

    def take(self, rows: np.ndarray) -> "Examples":
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            people=self.people[rows],
            is_validation=self.is_validation[rows],
        )

    def held_out(self, *, or_random: bool = False) -> tuple["Examples", "Examples"] | None:
        """Rows to fit on, which hold every class, and rows to validate on, which hold at least two."""
        is_held = self.is_validation.copy()
        if or_random and not is_held.any() and len(is_held) >= 5:
            is_held[stratified_folds(self.labels, 5, self.seed)[0].test] = True
        is_held &= np.isin(self.labels, self.labels[~is_held])
        return (self.take(~is_held), self.take(is_held)) if len(np.unique(self.labels[is_held])) > 1 else None


class Classifier(ABC):
    """Tells classes apart. Its attributes are arrays, unless it overrides `save` and `load`."""

    sees_past: ClassVar[bool] = False  # is also given the past minutes and the clock
    is_thread_safe: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def fit(cls, examples: Examples) -> Self: ...

    @abstractmethod
    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """One row per sample, one column per class."""

    def check(self, columns: int) -> None:  # noqa: B027
        """Raise any error for damage that predicting for a few rows of so many `columns` might not meet."""

    def save(self, folder: Path) -> None:
        np.savez(folder / "arrays.npz", allow_pickle=False, **vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
            return cls(**arrays)


@dataclass(frozen=True, eq=False)
class Majority(Classifier):
    """Always names the commonest training label."""

    answer: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        counts = np.bincount(examples.labels)
        # Class shares would differ between folds, and so move the pooled AUROC off one half.
        return cls(np.eye(len(counts))[counts.argmax()])

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return np.tile(self.answer, (len(features), 1))


@contextmanager
def fitting() -> Iterator[None]:
    """What every fit runs under. It holds for the whole process, so enter it outside any threads."""
    # BLAS rounds differently with the number of its threads.
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        # Nearly collinear sensors slow the last digits, which move no prediction.
        warnings.filterwarnings("ignore", "lbfgs failed to converge")
        yield


def searched(
    fit: Callable[[Examples, Settings], Classifier], examples: Examples, defaults: Settings, grid: Grid
) -> Settings:
    """The settings with the best AUROC, the paper's criterion, on validation rows among `examples`."""
    if not examples.trials or not (parts := examples.held_out(or_random=True)):
        return defaults
    taught, held = parts

    def score(settings: Settings) -> float:
        probabilities = fit(taught, settings).predict_proba(held.features)
        return classification_metrics(held.labels, probabilities)["auroc"]

    return search(defaults, grid, score, examples.trials, examples.seed)


def at_most(labels: np.ndarray, each: int, seed: int) -> np.ndarray:
    """The positions, ascending, of up to `each` random rows of every label."""
    random = np.random.default_rng(seed)
    drawn = [random.permutation(np.flatnonzero(labels == label))[:each] for label in np.unique(labels)]
    return np.sort(np.concatenate(drawn))
