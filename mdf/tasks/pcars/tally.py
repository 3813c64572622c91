"""Counts of the training uses, and what they say about a participant from everyone else."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from mdf.models.storage import expect
from mdf.tasks.pcars.recommender import Uses

PRIOR_USES = 5.0  # how many uses in a context it takes to outweigh an app's share in all contexts


@dataclass(frozen=True, eq=False)
class Tally:
    """The `count` of each distinct participant, context and app, in that order. It holds no times."""

    participant: np.ndarray
    context: np.ndarray
    app: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, uses: Uses) -> "Tally":
        rows = pl.DataFrame(np.column_stack([uses.participant, uses.context, uses.app]), orient="row")
        counted = rows.group_by(pl.all()).len().sort(pl.all()).to_numpy().astype(np.int64)
        return cls(counted[:, 0], counted[:, 1:-2], counted[:, -2], counted[:, -1])

    def own(self, participant: int) -> "Tally":
        rows = slice(*self.participant.searchsorted([participant, participant + 1]))
        return Tally(self.participant[rows], self.context[rows], self.app[rows], self.count[rows])

    def by_app(self, app_count: int = 0) -> np.ndarray:
        return np.bincount(self.app, self.count, app_count)

    def check(self, participants: int, apps: int) -> None:
        arrays = vars(self).values()
        expect(all(array.dtype.kind == "i" and len(array) == len(self.app) for array in arrays))
        expect(self.participant.ndim == self.app.ndim == self.count.ndim == 1 and self.count.min() > 0)
        expect(np.isin(self.participant, np.arange(participants)).all())
        expect(np.isin(self.app, np.arange(apps)).all())

    def save(self, folder: Path) -> None:
        np.savez(folder / "tally.npz", **asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Tally":
        with np.load(folder / "tally.npz", allow_pickle=False) as stored:
            return cls(**stored)


def marks(context: np.ndarray, value_count: int, weights: np.ndarray | None = None) -> sparse.csr_array:
    """A row per row of `context`, with its weight (default: 1) in the column of each known value."""
    rows, columns = np.nonzero((context >= 0) & (context < value_count))
    values = np.ones(len(rows), np.float32) if weights is None else weights[rows].astype(np.float32)
    return sparse.csr_array((values, (rows, context[rows, columns])), shape=(len(context), value_count))


@dataclass(frozen=True, eq=False)
class Crowd:
    """Everyone's training uses, over a study's apps and context values."""

    tally: Tally
    app_count: int
    value_count: int
    lists_once: bool = False  # each participant, context and app, as a summary of uses does

    @cached_property
    def by_participant(self) -> sparse.csr_array:
        tally = self.tally
        shape = (tally.participant.max() + 1, self.app_count)
        return sparse.csr_array((tally.count.astype(float), (tally.participant, tally.app)), shape=shape)

    @cached_property
    def by_value(self) -> sparse.csr_array:
        return self.in_context(self.tally)

    @cached_property
    def shares(self) -> sparse.csr_array:
        return self.by_participant.multiply(1 / self.by_participant.sum(axis=1).clip(1)[:, None]).tocsr()

    @cached_property
    def users(self) -> sparse.csr_array:
        return self.shares.sign()

    @cached_property
    def roots(self) -> sparse.csr_array:
        return self.shares.sqrt()

    def in_context(self, tally: Tally) -> sparse.csr_array:
        """Uses by context value and app."""
        return (
            marks(tally.context, self.value_count, tally.count).T @ marks(tally.app[:, None], self.app_count)
        ).tocsr()


class Others:
    """The crowd without one participant, who so looks the same in training as a newcomer does later."""

    def __init__(self, crowd: Crowd, participant: int) -> None:
        self.crowd, self.own = crowd, crowd.tally.own(participant)
        self.weights = (np.arange(crowd.shares.shape[0]) != participant).astype(float)
        people = self.weights.sum() + 1
        self.share = (self.weights @ crowd.shares + 1 / crowd.app_count) / people  # each person counts once
        self.reach = self.weights @ crowd.users / people
        self._overall = self.weights @ crowd.by_participant + 0.5
        self._by_value = crowd.by_value - crowd.in_context(self.own)

    def lift(self, context: np.ndarray) -> np.ndarray:
        """By row and app, the summed log of how much likelier each context value makes the app."""
        marked = marks(context, self.crowd.value_count)
        values = np.unique(marked.indices)
        counts = self._by_value[values].toarray()
        expected = np.outer(counts.sum(axis=1), self._overall / self._overall.sum()).astype(np.float32)
        return marked[:, values] @ np.log((counts + PRIOR_USES) / (expected + PRIOR_USES))

    def taste(self, own: np.ndarray) -> np.ndarray:
        """App shares among those whose apps resemble the counts `own`, by squared cosine."""
        likeness = (self.crowd.roots @ np.sqrt(own / max(own.sum(), 1))) ** 2 * self.weights
        return (likeness @ self.crowd.shares + 0.1 * self.share) / (likeness.sum() + 0.1)
