"""The recommender `fm`, a factorisation machine."""

from pathlib import Path
from typing import Self

import numpy as np

from mdf.models.factorisation import FactorisationMachine
from mdf.models.storage import expect
from mdf.tasks.pcars.data.inputs import Queries, TrainingSet, by_participant, queries_at

FILE = "factors.npz"
_STORED_NAMES = {"askers": "query_embeddings", "apps": "item_embeddings", "categories": "category_embeddings"}


class FactorisationRecommender:
    """Crosses the participant, the context values and the previous app with each app and its category."""

    sizes: np.ndarray  # how many participants, context values and apps were numbered in training
    machine: FactorisationMachine

    def fit(self, data: TrainingSet) -> Self:
        uses = data.uses
        self.sizes = np.array([uses.participant.max() + 1, uses.value_count, uses.app_count])
        everyone = by_participant(uses, np.arange(len(uses)))
        features = np.concatenate([self._features(queries_at(own, rows)) for own, rows in everyone])
        feature_count = 1 + self.sizes.sum()
        self.machine = FactorisationMachine.fit(features, feature_count, uses.app, uses.category, data.seed)
        return self

    def predict(self, queries: Queries) -> np.ndarray:
        apps = _if_known(np.arange(queries.app_count), self.sizes[2])
        categories = _if_known(queries.history.category, len(self.machine.category_embeddings) - 1)
        return self.machine.scores(self._features(queries), apps, categories)

    def check(self, participants: int, apps: int, contexts: int) -> None:
        of_queries, of_apps = self.machine.query_embeddings, self.machine.item_embeddings
        expect(self.sizes.min() >= 0 and len(of_queries) == self.sizes.sum() + 2)
        expect(self.sizes[2] == len(of_apps) - 1 == apps and np.isfinite(of_queries).all())

    def save(self, folder: Path) -> None:
        tables = {stored: getattr(self.machine, name) for stored, name in _STORED_NAMES.items()}
        np.savez(folder / FILE, sizes=self.sizes, **tables)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        with np.load(folder / FILE, allow_pickle=False) as arrays:
            model.sizes = arrays["sizes"]
            model.machine = FactorisationMachine(**{name: arrays[key] for key, name in _STORED_NAMES.items()})
        return model

    def _features(self, queries: Queries) -> np.ndarray:
        """For each query: a constant, the participant, the context values and the previous app."""
        history = queries.history
        uses_before = (
            history.time.searchsorted(queries.time) if history.timed else np.zeros(len(queries), int)
        )
        previous_app = np.append(-1, history.app)[uses_before]
        parts = (np.full(len(queries), queries.participant), queries.context, previous_app)
        offsets = 1 + np.cumsum(self.sizes) - self.sizes
        return np.column_stack(
            [np.zeros(len(queries), np.int64), *map(_if_known, parts, self.sizes, offsets)]
        )


def _if_known(numbers: np.ndarray, count: int, offset: int = 0) -> np.ndarray:
    """The numbers plus `offset`, and -1 for those that training did not have."""
    return np.where((numbers >= 0) & (numbers < count), numbers + offset, -1)
