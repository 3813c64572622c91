"""What a recommender is given, and what it gives back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

BLOCK_CELLS = 2**18  # a block of scores stays in the processor's cache
_BY_ROW = ("participant", "time", "local", "app", "context", "whereabouts", "readings")


@dataclass(frozen=True, eq=False)
class Uses:
    """App uses, ordered by participant and time. Names are numbered from 0, and -1 is unknown.

    In a table that is not `timed`, time is 0 for the rows that are known and 1 for those asked about.
    """

    participant: np.ndarray
    time: np.ndarray  # epoch milliseconds
    local: np.ndarray  # the same, by the wall clock
    app: np.ndarray
    context: np.ndarray  # a column per kind; the values of all kinds share one numbering
    whereabouts: np.ndarray  # contexts that mean something within one participant only
    readings: np.ndarray  # numbers, NaN where unknown
    category: np.ndarray  # by app; every app is a candidate
    value_count: int
    timed: bool

    def __len__(self) -> int:
        return len(self.app)

    def __getitem__(self, rows: np.ndarray | slice) -> "Uses":
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    @property
    def app_count(self) -> int:
        return len(self.category)

    def rows_of(self, participant: int) -> slice:
        return slice(*self.participant.searchsorted([participant, participant + 1]))

    def by_participant(self, rows: np.ndarray) -> Iterator[tuple["Uses", np.ndarray]]:
        """For each participant among the ascending `rows`: all their uses, and those rows among them."""
        for theirs in (
            np.split(rows, np.flatnonzero(np.diff(self.participant[rows])) + 1) if len(rows) else ()
        ):
            own = self.rows_of(self.participant[theirs[0]])
            yield self[own], theirs - own.start

    def without_context(self) -> "Uses":
        return replace(
            self,
            context=self.context[:, :0],
            whereabouts=self.whereabouts[:, :0],
            readings=self.readings[:, :0],
            category=np.full(self.app_count, -1),
        )


class Scores(NamedTuple):
    """Scores for the next so many `uses` asked about. Higher is better, and unlisted apps score 0."""

    uses: int
    apps: np.ndarray  # ascending
    values: np.ndarray  # a row per use and a column per app, or one vector that holds for all these uses


class Recommender(Protocol):
    @classmethod
    def fit(cls, train: Uses, seed: int) -> Self: ...

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        """Score the rows `asked` of one participant's `history`, in order, in blocks that fit in memory.

        A row's scores may depend on the training uses, on its own context, and on the rows of `history` with
        an earlier time. Participants, apps and values may be numbered past those of the training uses.
        """

    def check(self, participants: int, apps: int, contexts: int) -> None:
        """Raise any error if what `load` read does not fit a vocabulary with so many of each."""

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path) -> Self: ...


def blocks(asked: np.ndarray, width: int) -> list[np.ndarray]:
    """`asked` in pieces whose rows, `width` cells each, make a block."""
    step = max(BLOCK_CELLS // width, 1)
    return [asked[start : start + step] for start in range(0, len(asked), step)]
