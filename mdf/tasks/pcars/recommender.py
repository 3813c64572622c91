"""What a recommender is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Uses:
    """App uses, ordered by participant and time. Participants and apps are numbered from 0."""

    participant: np.ndarray
    time: np.ndarray  # epoch milliseconds
    app: np.ndarray
    app_count: int  # every app is a candidate

    def __getitem__(self, rows: np.ndarray | slice) -> "Uses":
        return Uses(self.participant[rows], self.time[rows], self.app[rows], self.app_count)

    def rows_of(self, participant: int) -> slice:
        return slice(*self.participant.searchsorted([participant, participant + 1]))


class Scores(NamedTuple):
    """Scores for the next so many `uses` asked about. Higher is better, and unlisted apps score 0."""

    uses: int
    apps: np.ndarray  # ascending
    values: np.ndarray  # a row per use and a column per app, or one vector that holds for all these uses


class Recommender(Protocol):
    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        """Score the rows `asked` of one participant's `history`, in order, in blocks that fit in memory.

        A row's scores may depend on the training uses, and on the rows of `history` with an earlier time.
        """


Fit = Callable[[Uses, int], Recommender]  # (training uses, seed) -> the fitted model
