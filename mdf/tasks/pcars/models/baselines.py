"""Recommenders that count uses and take no context."""

from pathlib import Path
from typing import Self

import numpy as np

from mdf.tasks.pcars.data.inputs import Queries, TrainingSet, without_context
from mdf.tasks.pcars.models.counts import UseCounts


class _Counting:
    """A model whose only state is how often each participant used each app."""

    counts: UseCounts

    def fit(self, data: TrainingSet) -> Self:
        self.counts = UseCounts.of(without_context(data.uses))
        return self

    def check(self, participants: int, apps: int, contexts: int) -> None:
        self.counts.check(participants, apps)

    def save(self, folder: Path) -> None:
        self.counts.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.counts = UseCounts.load(folder)
        return model


class Popular(_Counting):
    """Ranks apps by everyone's training uses."""

    def predict(self, queries: Queries) -> np.ndarray:
        return self.counts.by_app(queries.app_count)


class Frequent(_Counting):
    """Ranks apps by the participant's own training uses."""

    def predict(self, queries: Queries) -> np.ndarray:
        return self.counts.own(queries.participant).by_app(queries.app_count)


class Recent(_Counting):
    """Ranks apps by the participant's last use. Those last used at one instant go by own frequency."""

    def predict(self, queries: Queries) -> np.ndarray:
        history = queries.history
        frequency = self.counts.own(queries.participant).by_app(queries.app_count)[history.app]
        uses_before = history.time.searchsorted(history.time)
        by_time_then_frequency = uses_before * (frequency.max(initial=0) + 1) + frequency
        priority = np.unique(by_time_then_frequency, return_inverse=True)[1].astype(np.int32) + 1

        # A use raises its app's score from the first query that can see it onwards.
        times, time_of_query = np.unique(queries.time, return_inverse=True)
        apps, column = np.unique(history.app, return_inverse=True)
        raised = np.zeros((len(times), len(apps)), np.int32)
        np.maximum.at(raised, (times.searchsorted(history.time, "right"), column), priority)
        scores = np.zeros((len(times), queries.app_count), np.int32)
        scores[:, apps] = np.maximum.accumulate(raised)
        if len(times) == 1:
            return scores[0]
        return scores if len(times) == len(queries) else scores[time_of_query]
