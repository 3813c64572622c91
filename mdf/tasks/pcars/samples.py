"""The paper's view of the task: telling used (participant, app, context) samples from made-up ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from mdf.models.search import search
from mdf.tasks.metrics import auroc
from mdf.tasks.pcars.recommender import Scores, Uses, blocks
from mdf.tasks.splits import random_splits

MOST_REPEATS = 0.02  # of the rows; Frappe has 8 in 96,203


def lists_once(counts: np.ndarray) -> bool:
    """Whether a table lists each participant, context and app once, as a summary of uses does.

    `counts` has the number of rows of each. A few repeats are the slips of whoever made the table.
    """
    return bool(counts.sum() - len(counts) <= MOST_REPEATS * counts.sum())


def with_negatives(uses: Uses, seed: int) -> tuple[np.ndarray, Uses, np.ndarray]:
    """The uses and as many negatives: each sample's row in `uses`, the samples, and which are uses.

    A negative is drawn evenly from the apps not used in a participant's context, among the contexts in which
    they used some. It takes its time from one of those uses. There are none if every app was used everywhere.
    """
    random = np.random.default_rng(seed)
    situation = np.unique(np.column_stack([uses.participant, uses.context]), axis=0, return_inverse=True)[1]
    sizes = np.bincount(situation)
    taken = np.unique(situation * uses.app_count + uses.app)
    free = len(sizes) * uses.app_count - len(taken)
    drawn = random.integers(max(free, 1), size=len(uses) if free else 0)
    cells = drawn + (taken - np.arange(len(taken))).searchsorted(drawn, "right")  # the drawn-th free cell
    where, apps = np.divmod(cells, uses.app_count)
    borrowed = np.argsort(situation, kind="stable")[
        (np.cumsum(sizes) - sizes)[where] + random.integers(sizes[where])
    ]
    rows, apps = np.concatenate([np.arange(len(uses)), borrowed]), np.concatenate([uses.app, apps])
    order = np.argsort(rows, kind="stable")
    return rows[order], replace(uses[rows[order]], app=apps[order]), order < len(uses)


class Classifier(ABC):
    """A recommender that ranks apps by the chance that a sample is a use.

    It reads a sample as whole numbers: one per participant, app, category and context value, rising with the
    training uses that have it, and 0 for those that training never saw.
    """

    DEFAULTS: ClassVar[Any]
    GRID: ClassVar[Mapping[str, Sequence[Any]]]

    def __init__(self, codes: list[np.ndarray]) -> None:
        self.codes = codes
        self.settings = self.DEFAULTS

    @classmethod
    def fit(cls, train: Uses, seed: int, trials: int = 0) -> Self:
        return cls.fit_samples(*with_negatives(train, seed)[1:], seed, trials)

    @classmethod
    def fit_samples(cls, samples: Uses, is_use: np.ndarray, seed: int, trials: int = 0) -> Self:
        """`trials` points of the grid are first tried on a fifth of the samples, as in the paper."""
        model = cls(_codes(samples, is_use))
        fields = model.fields(samples)

        def validated(settings: Any) -> float:
            [split] = random_splits(len(fields), 1, seed)
            model.learn(fields[split.train], is_use[split.train], settings, seed)
            return float(np.nan_to_num(auroc(is_use[split.test], model.chances(fields[split.test]))))

        model.settings = search(cls.DEFAULTS, cls.GRID, validated, trials, seed)
        model.learn(fields, is_use, model.settings, seed)
        return model

    @abstractmethod
    def learn(self, fields: np.ndarray, is_use: np.ndarray, settings: Any, seed: int) -> None: ...

    @abstractmethod
    def chances(self, fields: np.ndarray) -> np.ndarray: ...

    def fields(self, samples: Uses) -> np.ndarray:
        """App, category, participant and each context."""
        return np.column_stack(list(map(_looked_up, self.codes, _columns(samples))))

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        apps = np.arange(history.app_count)
        of_apps = np.column_stack(list(map(_looked_up, self.codes, (apps, history.category))))
        for rows in blocks(asked, history.app_count):
            distinct, which = np.unique(self.fields(history[rows])[:, 2:], axis=0, return_inverse=True)
            fields = np.hstack([np.tile(of_apps, (len(distinct), 1)), np.repeat(distinct, len(apps), axis=0)])
            yield Scores(len(rows), apps, self.chances(fields).reshape(len(distinct), -1)[which])

    def save(self, folder: Path) -> None:
        np.savez(folder / "codes.npz", *self.codes)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "codes.npz", allow_pickle=False) as stored:
            return cls(list(stored.values()))


def _columns(samples: Uses) -> list[np.ndarray]:
    return [samples.app, samples.category[samples.app], samples.participant, samples.context]


def _codes(samples: Uses, is_use: np.ndarray) -> list[np.ndarray]:
    codes, first = [], 1
    for column in _columns(samples):
        size = column.max(initial=-1) + 2  # the last entry serves the unknown
        seen, uses = np.unique(column[column >= 0]), column[is_use]
        code = np.zeros(size, np.int32)
        popularity = np.bincount(uses[uses >= 0], minlength=size)[seen]
        code[seen[np.argsort(popularity, kind="stable")]] = first + np.arange(len(seen))
        codes.append(code)
        first += len(seen)
    return codes


def _looked_up(code: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return code[np.minimum(numbers, len(code) - 1)]
