"""A factorisation machine (Rendle, ICDM 2010), trained to rank."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from mdf.models.storage import expect
from mdf.tasks.pcars.recommender import Scores, Uses, blocks

FACTORS = 32
RIVALS = 20  # apps drawn for each use
EPOCHS, FEWEST_STEPS = 10, 5_000
LEARNING_RATE = 0.1
DECAY = 0.02
DROPOUT = 0.1  # so that the rest can rank without a new participant or a missing sensor


@dataclass(frozen=True, eq=False)
class FactorisationMachine:
    """Participant, context values and previous app, each crossed with the app and its category.

    Pairs within either side add the same to every app, or are part of its bias, and so are left out. The loss
    is a sampled softmax. Every table ends with a row of zeros, which stands for whatever is unknown.
    """

    sizes: np.ndarray  # how many participants, context values and apps were numbered in training
    askers: np.ndarray  # vectors of a constant, the participants, the values and the previous apps
    apps: np.ndarray
    categories: np.ndarray

    @classmethod
    def fit(cls, train: Uses, seed: int) -> "FactorisationMachine":
        random = np.random.default_rng(seed)
        sizes = np.array([train.participant.max() + 1, train.value_count, train.app_count])
        fields = np.concatenate(
            [_fields(sizes, *theirs) for theirs in train.by_participant(np.arange(len(train)))]
        )
        tables = []
        for size, seen in (
            (sizes.sum() + 1, fields),
            (train.app_count, train.app),
            (train.category.max() + 1, train.category),
        ):
            table = np.zeros((size + 1, FACTORS), np.float32)
            rows = np.unique(seen[seen >= 0])
            table[rows] = random.normal(0, 0.1, (len(rows), FACTORS))
            tables.append(table)
        chance = np.sqrt(np.bincount(train.app, minlength=train.app_count) + 0.1)
        chance /= chance.sum()
        squares = tuple(np.full(len(table), 0.1, np.float32) for table in tables)
        for _ in range(max(EPOCHS, FEWEST_STEPS // len(train))):
            for rows in blocks(random.permutation(len(train)), RIVALS):
                shown = np.where(random.random(fields[rows].shape) < DROPOUT, -1, fields[rows])
                shown[:, 0] = 0
                rivals = random.choice(train.app_count, (len(rows), RIVALS), p=chance)
                listed = np.column_stack([train.app[rows], rivals])
                _descend(tuple(tables), squares, shown, listed, train.category, np.log(chance))
        return cls(sizes, *tables)

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        apps = np.arange(history.app_count)
        vectors = self.apps[_known(apps, self.sizes[2])]
        vectors += self.categories[_known(history.category, len(self.categories) - 1)]
        for fields in blocks(_fields(self.sizes, history, asked), history.app_count):
            # Not a matrix product, whose rounding varies with the number of threads and rows.
            yield Scores(len(fields), apps, np.einsum("qf,af->qa", self.askers[fields].sum(axis=1), vectors))

    def check(self, participants: int, apps: int, contexts: int) -> None:
        expect(self.sizes.min() >= 0 and len(self.askers) == self.sizes.sum() + 2)
        expect(self.sizes[2] == len(self.apps) - 1 == apps and np.isfinite(self.askers).all())

    def save(self, folder: Path) -> None:
        np.savez(folder / "factors.npz", **asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "FactorisationMachine":
        with np.load(folder / "factors.npz", allow_pickle=False) as stored:
            return cls(**stored)


def _known(numbers: np.ndarray, size: int, offset: int = 0) -> np.ndarray:
    return np.where((numbers >= 0) & (numbers < size), numbers + offset, -1)


def _fields(sizes: np.ndarray, history: Uses, asked: np.ndarray) -> np.ndarray:
    """Each query's rows in `askers`."""
    earlier = history.time.searchsorted(history.time[asked]) * history.timed
    previous = np.where(earlier > 0, history.app[earlier - 1], -1)
    parts = (history.participant[asked], history.context[asked], previous)
    offsets = np.cumsum(sizes) - sizes + 1
    return np.column_stack([np.zeros(len(asked), np.int64), *map(_known, parts, sizes, offsets)])


@njit(cache=True, fastmath=True, inline="always")
def _step(table: np.ndarray, squares: np.ndarray, row: int, direction: np.ndarray, scale: Any) -> None:
    """One step of AdaGrad, with one rate for a whole vector."""
    if row >= 0:
        size = np.float32(0)
        for factor in range(FACTORS):
            size += direction[factor] ** 2
        squares[row] += scale**2 * size / FACTORS
        rate = np.float32(LEARNING_RATE / np.sqrt(squares[row]))
        pull, kept = np.float32(rate * scale), np.float32(1 - rate * DECAY * abs(scale))
        for factor in range(FACTORS):
            table[row, factor] = kept * table[row, factor] - pull * direction[factor]


@njit(cache=True, fastmath=True)
def _descend(
    tables: tuple[np.ndarray, ...],
    squares: tuple[np.ndarray, ...],
    fields: np.ndarray,
    listed: np.ndarray,
    category: np.ndarray,
    log_chance: np.ndarray,
) -> None:
    """A step for each row of `listed`: the used app, then its rivals."""
    askers, apps, categories = tables
    asker, gradient = np.zeros(FACTORS, np.float32), np.zeros(FACTORS, np.float32)
    logits = np.zeros(listed.shape[1])
    for row in range(len(listed)):
        asker[:], gradient[:] = 0, 0
        for field in fields[row]:
            asker += askers[field]
        for place, app in enumerate(listed[row]):
            score = np.float32(0)
            for factor in range(FACTORS):
                score += asker[factor] * (apps[app, factor] + categories[category[app], factor])
            logits[place] = score - log_chance[app]
        odds = np.exp(logits - logits.max())
        total = odds.sum()
        for place, app in enumerate(listed[row]):
            error = np.float32(odds[place] / total - (place == 0))
            for factor in range(FACTORS):
                gradient[factor] += error * (apps[app, factor] + categories[category[app], factor])
            _step(apps, squares[1], app, asker, error)
            _step(categories, squares[2], category[app], asker, error)
        for field in fields[row]:
            _step(askers, squares[0], field, gradient, 1.0)
