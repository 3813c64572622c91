"""What each protocol asks of a log, and the right answers."""

from dataclasses import dataclass

import numpy as np

from mdf.deepapp.log import Log
from mdf.features.app_history_state import NEVER
from mdf.study.timeline import ranges

SLOTS, ACTIVE_SLOTS, NEXT_APP = PROTOCOLS = ("slots", "active-slots", "next-app")
_APP_BITS = 32


@dataclass(frozen=True, eq=False)
class Questions:
    """Moments at which to predict, each from what happened strictly before it."""

    moments: np.ndarray  # rows of the log's `slots` or, for `next-app`, of its `uses`
    current: np.ndarray  # for `next-app`, the app being left, which is never the answer; otherwise -1
    answer_rows: np.ndarray  # with `answer_apps`, the distinct (row of `moments`, app used), ascending
    answer_apps: np.ndarray

    def __len__(self) -> int:
        return len(self.moments)

    @property
    def sizes(self) -> np.ndarray:
        """How many apps each answer holds."""
        return np.bincount(self.answer_rows, minlength=len(self))

    def used(self, apps: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Whether each of `apps` is in its question's answer.

        `apps` is padded with -1, and has a row per question or, if given, per entry of `rows`.
        """
        answers = np.append((self.answer_rows << _APP_BITS) + self.answer_apps, np.iinfo(np.int64).max)
        asked = ((np.arange(len(self)) if rows is None else rows)[:, None] << _APP_BITS) + apps
        return answers[answers.searchsorted(asked)] == asked


def ask(log: Log, protocol: str, start: int = NEVER) -> Questions:
    """A protocol's questions from the time `start` on."""
    if protocol == NEXT_APP:
        time = log.uses[:, 0]
        alone = np.flatnonzero(time.searchsorted(time, "right") - time.searchsorted(time) == 1)
        left, opened = alone[:-1], alone[1:]
        is_asked = (log.apps[left] != log.apps[opened]) & (time[opened] >= start)
        left, opened = left[is_asked], opened[is_asked]
        return Questions(log.uses[opened], log.apps[left], np.arange(len(opened)), log.apps[opened])
    first = log.slots[:, 0].searchsorted(start)
    pairs = np.unique((log.slot_of_use << _APP_BITS) + log.apps)
    slots, apps = np.divmod(pairs[pairs >= first << _APP_BITS], 2**_APP_BITS)
    asked = np.unique(slots) if protocol == ACTIVE_SLOTS else np.arange(first, len(log.slots))
    return Questions(log.slots[asked], np.full(len(asked), -1), asked.searchsorted(slots), apps)


def epochs(log: Log, protocol: str, start: int = NEVER) -> tuple[np.ndarray, np.ndarray]:
    """The `moments` and `current` apps of the decisions: the questions, and in `slots` app closes."""
    questions = ask(log, protocol, start)
    if protocol != SLOTS or not len(log.closes):
        return questions.moments, questions.current
    moments = np.concatenate([questions.moments, log.closes[log.closes[:, 0] >= start]])
    moments = moments[np.unique(moments[:, 0], return_index=True)[1]]
    return moments, np.full(len(moments), -1)


def within(log: Log, moments: np.ndarray, current: np.ndarray, window: int) -> Questions:
    """Questions about the `window` milliseconds from each of any `moments`."""
    rows, uses = ranges(*log.uses[:, 0].searchsorted([moments[:, 0], moments[:, 0] + window]))
    pairs = np.unique((rows.astype(np.int64) << _APP_BITS) + log.apps[uses])
    return Questions(moments, current, *np.divmod(pairs, 2**_APP_BITS))
