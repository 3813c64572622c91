"""The baselines that expect the latest apps again."""

import numpy as np

from mdf.features.app_log import times_of
from mdf.tasks.apps.baselines.base import Baseline
from mdf.tasks.apps.options import NEXT_APP, SLOTS
from mdf.tasks.apps.queries import AppScores, ParticipantQueries, history_of

RECENT_APPS = 20


class PreviousSlot(Baseline):
    """The apps of the slot just before, if it had any."""

    def scores(self, asked: ParticipantQueries) -> AppScores:
        return _last_active_slot(asked, within_ms=self.slot_seconds * 1000)


class LastActive(Baseline):
    """The apps of the last slot that had any. For `next-app`, apps in order of their last use."""

    def scores(self, asked: ParticipantQueries) -> AppScores:
        return _by_recency(asked) if self.protocol == NEXT_APP else _last_active_slot(asked)


def _last_active_slot(asked: ParticipantQueries, within_ms: float = np.inf) -> AppScores:
    """The apps of the last slot with a use before each query's own, if it began `within_ms` of that one."""
    slots, used = history_of(asked.log, SLOTS)
    starts, own_slot = times_of(slots), asked.log.slot_numbers(asked.moments)
    # `first` and `end` bound the members of `used` that belong to the last active slot.
    end = used.rows.searchsorted(own_slot)
    last_slot = np.append(used.rows, 0)[end - 1]
    first = used.rows.searchsorted(last_slot)
    is_found = (end > 0) & (starts[own_slot] - starts[last_slot] <= within_ms)
    counts = np.where(is_found, end - first, 0)
    column = np.arange(counts.max(initial=0))
    apps = np.where(column < counts[:, None], used.apps.take(first[:, None] + column, mode="clip"), -1)
    return AppScores(apps, np.ones(apps.shape, np.float32))


def _by_recency(asked: ParticipantQueries) -> AppScores:
    """The most recently used apps, each scored by the time of its last use."""
    used_apps, use_times = asked.log.apps, times_of(asked.log.uses)
    apps = np.full((len(asked), RECENT_APPS), -1)
    times = np.zeros(apps.shape)
    last_use: dict[int, int] = {}
    seen = 0
    for row, end in enumerate(use_times.searchsorted(asked.times).tolist()):
        last_use.update(zip(used_apps[seen:end].tolist(), use_times[seen:end].tolist(), strict=True))
        last_use = dict(sorted(last_use.items(), key=lambda item: -item[1])[:RECENT_APPS])
        apps[row, : len(last_use)], times[row, : len(last_use)] = list(last_use), list(last_use.values())
        seen = end
    return AppScores(apps, times)
