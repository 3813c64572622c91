"""Recommenders that use no context."""

from collections.abc import Iterator

import numpy as np

from mdf.tasks.pcars.recommender import Scores, Uses

BLOCK_CELLS = 2**18  # a block of scores stays in the processor's cache


class Popular:
    """Apps by everyone's training uses."""

    def __init__(self, train: Uses, seed: int) -> None:
        self.apps, self.counts = np.unique(train.app, return_counts=True)

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        yield Scores(len(asked), self.apps, self.counts)


class Frequent:
    """Apps by the participant's own training uses."""

    def __init__(self, train: Uses, seed: int) -> None:
        self.train = train

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        yield Scores(len(asked), *np.unique(_own_apps(self.train, history), return_counts=True))


class Recent:
    """Apps by the participant's last use of them. Those last used at one instant go by own frequency."""

    def __init__(self, train: Uses, seed: int) -> None:
        self.train = train

    def scores(self, history: Uses, asked: np.ndarray) -> Iterator[Scores]:
        apps, column = np.unique(history.app, return_inverse=True)
        frequency = np.bincount(_own_apps(self.train, history), minlength=history.app_count)[history.app]
        earlier = history.time.searchsorted(history.time)  # how many uses each one can see
        order = np.unique(earlier * (frequency.max() + 1) + frequency, return_inverse=True)[1]
        priority = (order + 1).astype(np.int32)

        latest = np.zeros(len(apps), dtype=np.int32)
        done, step = 0, max(BLOCK_CELLS // len(apps), 1)
        for start in range(0, len(asked), step):
            visible = earlier[asked[start : start + step]]
            new = np.arange(done, visible[-1])
            # A use raises its app's score from the first row that can see it onwards.
            changed, slot = np.unique(column[new], return_inverse=True)
            raised = np.zeros((len(visible), len(changed)), dtype=np.int32)
            np.maximum.at(raised, (visible.searchsorted(new, "right"), slot), priority[new])
            values = np.tile(latest, (len(visible), 1))
            values[:, changed] = np.maximum(latest[changed], np.maximum.accumulate(raised))
            latest, done = values[-1], visible[-1]
            yield Scores(len(visible), apps, values)


def _own_apps(train: Uses, history: Uses) -> np.ndarray:
    return train.app[train.rows_of(history.participant[0])]
