"""Recommenders that use no context."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np

from mdf.tasks.pcars.recommender import Scores, Uses, blocks
from mdf.tasks.pcars.tally import Tally


class _Counting:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    @classmethod
    def fit(cls, train: Uses, seed: int) -> Self:
        return cls(Tally.of(train.without_context()))

    def check(self, participants: int, apps: int, contexts: int) -> None:
        self.tally.check(participants, apps)

    def save(self, folder: Path) -> None:
        self.tally.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Tally.load(folder))


class Popular(_Counting):
    """Apps by everyone's training uses."""

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        counts = self.tally.by_app()
        yield Scores(len(asked), np.arange(len(counts)), counts)


class Frequent(_Counting):
    """Apps by the participant's own training uses."""

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        own = self.tally.own(history.participant[0])
        yield Scores(len(asked), own.app, own.count)


class Recent(_Counting):
    """Apps by the participant's last use of them. Those last used at one instant go by own frequency."""

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        apps, column = np.unique(history.app, return_inverse=True)
        frequency = self.tally.own(history.participant[0]).by_app(history.app_count)[history.app]
        earlier = history.time.searchsorted(history.time)  # how many uses each one can see
        order = np.unique(earlier * (frequency.max() + 1) + frequency, return_inverse=True)[1]
        priority = (order + 1).astype(np.int32)

        latest = np.zeros(len(apps), dtype=np.int32)
        done = 0
        for rows in blocks(asked, len(apps)):
            visible = earlier[rows]
            new = np.arange(done, visible[-1])
            # A use raises its app's score from the first row that can see it onwards.
            changed, slot = np.unique(column[new], return_inverse=True)
            raised = np.zeros((len(visible), len(changed)), dtype=np.int32)
            np.maximum.at(raised, (visible.searchsorted(new, "right"), slot), priority[new])
            values = np.tile(latest, (len(visible), 1))
            values[:, changed] = np.maximum(latest[changed], np.maximum.accumulate(raised))
            latest, done = values[-1], visible[-1]
            yield Scores(len(visible), apps, values)
