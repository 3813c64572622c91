"""How often each app was used, by whom and in which context, and the statistics that follow from it."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from mdf.models.storage import expect
from mdf.tasks.pcars.data.inputs import Uses

FILE = "tally.npz"
PRIOR_USES = 5.0  # how many uses in a context it takes to outweigh an app's share in all contexts
MOST_REPEATS = 0.02  # of a summary's rows; Frappe has 8 in 96,203


@dataclass(frozen=True, eq=False)
class UseCounts:
    """The `count` of each distinct participant, context and app, sorted in that order. It holds no times."""

    participant: np.ndarray
    context: np.ndarray
    app: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, uses: Uses) -> "UseCounts":
        rows = pl.DataFrame(np.column_stack([uses.participant, uses.context, uses.app]), orient="row")
        counted = rows.group_by(pl.all()).len().sort(pl.all()).to_numpy().astype(np.int64)
        return cls(counted[:, 0], counted[:, 1:-2], counted[:, -2], counted[:, -1])

    @property
    def repeats(self) -> int:
        """How many rows have the participant, context and app of an earlier one."""
        return int(self.count.sum()) - len(self.count)

    @property
    def is_summary(self) -> bool:
        """Whether the table lists each participant, context and app once, but for a few slips."""
        return bool(self.repeats <= MOST_REPEATS * self.count.sum())

    def own(self, participant: int) -> "UseCounts":
        rows = slice(*self.participant.searchsorted([participant, participant + 1]))
        return UseCounts(self.participant[rows], self.context[rows], self.app[rows], self.count[rows])

    def by_app(self, app_count: int) -> np.ndarray:
        return np.bincount(self.app, self.count, app_count)

    def check(self, participants: int, apps: int) -> None:
        arrays = vars(self).values()
        expect(all(array.dtype.kind == "i" and len(array) == len(self.app) for array in arrays))
        expect(self.participant.ndim == self.app.ndim == self.count.ndim == 1 and self.count.min() > 0)
        expect(np.isin(self.participant, np.arange(participants)).all())
        expect(np.isin(self.app, np.arange(apps)).all())

    def save(self, folder: Path) -> None:
        np.savez(folder / FILE, **asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "UseCounts":
        with np.load(folder / FILE, allow_pickle=False) as stored:
            return cls(**stored)


@dataclass(frozen=True, eq=False)
class Population:
    """Everyone's counts as sparse matrices, each with a column per app."""

    counts: UseCounts
    app_count: int
    value_count: int
    is_summary: bool = False  # see `UseCounts.is_summary`

    @cached_property
    def by_participant(self) -> sparse.csr_array:
        counts = self.counts
        shape = (counts.participant.max() + 1, self.app_count)
        return sparse.csr_array((counts.count.astype(float), (counts.participant, counts.app)), shape=shape)

    @cached_property
    def by_value(self) -> sparse.csr_array:
        return self.by_value_of(self.counts)

    @cached_property
    def shares(self) -> sparse.csr_array:
        """Each app's share of each participant's uses."""
        totals = self.by_participant.sum(axis=1).clip(1)
        return self.by_participant.multiply(1 / totals[:, None]).tocsr()

    @cached_property
    def ever_used(self) -> sparse.csr_array:
        return self.shares.sign()

    @cached_property
    def root_shares(self) -> sparse.csr_array:
        return self.shares.sqrt()

    def by_value_of(self, counts: UseCounts) -> sparse.csr_array:
        """The uses in `counts`, by context value and app."""
        values = _multi_hot(counts.context, self.value_count, counts.count)
        apps = _multi_hot(counts.app[:, None], self.app_count)
        return (values.T @ apps).tocsr()


class OtherPeople:
    """What everyone but one participant uses.

    Leaving the participant out makes them look the same in training as a newcomer does later.
    """

    def __init__(self, population: Population, participant: int) -> None:
        self.population = population
        self._is_other = (np.arange(population.shares.shape[0]) != participant).astype(float)
        people = self._is_other.sum() + 1  # one more, who uses every app alike, keeps all shares above 0
        self.share = (self._is_other @ population.shares + 1 / population.app_count) / people
        self.reach = self._is_other @ population.ever_used / people  # the share of people who use each app
        self._overall = self._is_other @ population.by_participant + 0.5
        self._by_value = population.by_value - population.by_value_of(population.counts.own(participant))

    def log_lift(self, context: np.ndarray) -> np.ndarray:
        """By row and app: the log of how much likelier a context value makes the app, summed over values."""
        has_value = _multi_hot(context, self.population.value_count)
        values = np.unique(has_value.indices)
        counts = self._by_value[values].toarray()
        expected = np.outer(counts.sum(axis=1), self._overall / self._overall.sum()).astype(np.float32)
        return has_value[:, values] @ np.log((counts + PRIOR_USES) / (expected + PRIOR_USES))

    def share_among_similar(self, own_counts: np.ndarray) -> np.ndarray:
        """Each app's share among people whose apps resemble `own_counts`, weighted by squared cosine."""
        own_roots = np.sqrt(own_counts / max(own_counts.sum(), 1))
        similarity = (self.population.root_shares @ own_roots) ** 2 * self._is_other
        return (similarity @ self.population.shares + 0.1 * self.share) / (similarity.sum() + 0.1)


def _multi_hot(numbers: np.ndarray, width: int, weights: np.ndarray | None = None) -> sparse.csr_array:
    """A row per row of `numbers`, with its weight (default: 1) in the column of each known number."""
    rows, columns = np.nonzero((numbers >= 0) & (numbers < width))
    values = np.ones(len(rows), np.float32) if weights is None else weights[rows].astype(np.float32)
    return sparse.csr_array((values, (rows, numbers[rows, columns])), shape=(len(numbers), width))
