"""Baselines that expect the latest apps again."""

from functools import partial

import numpy as np

from mdf.deepapp.log import Log
from mdf.deepapp.questions import NEXT_APP, SLOTS, Questions, ask
from mdf.tasks.apps.interface import Fitted, Past, Scores

RECENT_APPS = 20


def previous_slot(past: Past) -> Fitted:
    """The apps of the slot just before, if any."""
    return Fitted(partial(map, partial(_repeated, within=past.slot_seconds * 1000)))


def last_active(past: Past) -> Fitted:
    """The apps of the last slot that had any. For `next-app`, apps by their last use."""
    return Fitted(partial(map, _by_recency if past.protocol == NEXT_APP else _repeated))


def _repeated(log: Log, questions: Questions, within: float = np.inf) -> Scores:
    every, starts = ask(log, SLOTS), log.slots[:, 0]
    now = starts.searchsorted(questions.moments[:, 0], "right") - 1
    end = every.answer_rows.searchsorted(now)
    slot = np.append(every.answer_rows, 0)[end - 1]
    first = every.answer_rows.searchsorted(slot)
    counts = np.where((end > 0) & (starts[now] - starts[slot] <= within), end - first, 0)
    column = np.arange(counts.max(initial=0))
    apps = np.where(
        column < counts[:, None], every.answer_apps.take(first[:, None] + column, mode="clip"), -1
    )
    return Scores(apps, np.ones(apps.shape, np.float32))


def _by_recency(log: Log, questions: Questions) -> Scores:
    apps = np.full((len(questions), RECENT_APPS), -1)
    times = np.zeros(apps.shape)
    latest: dict[int, int] = {}
    seen = 0
    for row, end in enumerate(log.uses[:, 0].searchsorted(questions.moments[:, 0]).tolist()):
        latest.update(zip(log.apps[seen:end].tolist(), log.uses[seen:end, 0].tolist(), strict=True))
        latest, seen = dict(sorted(latest.items(), key=lambda item: -item[1])[:RECENT_APPS]), end
        apps[row, : len(latest)], times[row, : len(latest)] = list(latest), list(latest.values())
    return Scores(apps, times)
