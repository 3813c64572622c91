"""The paper's network for links, on the five terms of its equation 3."""

from pathlib import Path
from types import MappingProxyType
from typing import Self

import numpy as np

from mdf.models.network import Network, NetworkSettings
from mdf.models.storage import expect
from mdf.tasks.links.data.types import Columns, Queries, TrainingSet
from mdf.tasks.links.models.base import LinkModel, query_features, training_table

MOST_TRAINING_PAIRS = 10_000  # ample for five inputs


class LinkNetwork(LinkModel):
    """Table 1's best shape, with the fewest epochs of its grid. An unknown term enters as 0."""

    DEFAULTS = NetworkSettings(
        layers=1, hidden_units=50, learning_rate=0.01, dropout_rate=0.0, batch_size=32, epochs=200
    )
    GRID = MappingProxyType(
        {
            "layers": (1, 2, 3),
            "hidden_units": (5, 10, 30, 50, 100),
            "learning_rate": (0.001, 0.01, 0.1),
            "dropout_rate": tuple(tenths / 10 for tenths in range(10)),
            "batch_size": (32, 64, 128),
            "epochs": (200, 500, 1000),
        }
    )

    network: Network

    def learn(self, training: TrainingSet) -> None:
        batches = [training.paper_pairs] if training.paper_pairs else training.batches()
        self.features, terms, linked, _ = training_table(batches, _terms)
        rows = np.random.default_rng(self.seed).permutation(len(linked))[:MOST_TRAINING_PAIRS]
        self.network = Network.fit(
            np.nan_to_num(terms[rows]), linked[rows, None], self.settings, self.seed, output="sigmoid"
        )

    def predict(self, queries: Queries) -> np.ndarray:
        terms = np.nan_to_num(query_features(queries, _terms, self.features))
        # Equal inputs must tie, whatever their place in a batch, so each is scored once.
        distinct, row_of_pair = np.unique(terms, axis=0, return_inverse=True)
        return self.network.predict(distinct)[row_of_pair, 0]

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.network.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = super().load(folder)
        model.network = Network.load(folder)
        return model

    def check(self) -> None:
        expect(np.isfinite(self.network.predict(np.zeros((1, len(self.features))))).all())


def _terms(queries: Queries) -> Columns:
    return ((term.name, term.to_numpy()) for term in queries.graph.terms(queries.pairs))
