"""The paper's network for context recognition."""

from pathlib import Path
from typing import Self

import numpy as np

from mdf.models.network import Network, NetworkSettings
from mdf.models.numerics import column_scale, standardised
from mdf.models.storage import load_array, save_array
from mdf.tasks.context.data.types import Queries, TrainingSet
from mdf.tasks.context.models.base import best_settings

# Table 3 of Campana and Delmastro (2021).
BEST = NetworkSettings(
    layers=3, hidden_units=200, learning_rate=0.001, dropout_rate=0.2, batch_size=128, epochs=100
)
GRID = {
    "layers": (1, 2, 3),
    "hidden_units": (100, 200),
    "learning_rate": (0.001, 0.01, 0.1),
    "dropout_rate": tuple(tenths / 10 for tenths in range(10)),
    "batch_size": (128, 512),
    "epochs": (50, 100, 200),
}


class ContextNetwork:
    """No class weights, as in the paper. Inputs are standardised, since only MDF's lie between 0 and 1."""

    sees_past = False
    is_thread_safe = False  # Keras has one seed for the process

    scale: np.ndarray
    network: Network

    def fit(self, training: TrainingSet) -> Self:
        return self._train(training, best_settings(self._train, training, BEST, GRID))

    def predict(self, queries: Queries) -> np.ndarray:
        return self.network.predict(standardised(queries.features, self.scale))

    def save(self, folder: Path) -> None:
        save_array(folder / "scale.npy", self.scale)
        self.network.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = cls()
        model.scale, model.network = load_array(folder / "scale.npy"), Network.load(folder)
        return model

    def _train(self, training: TrainingSet, settings: NetworkSettings) -> Self:
        self.scale = column_scale(training.features)
        inputs = standardised(training.features, self.scale)
        one_hot = np.eye(len(training.classes))[training.labels]
        self.network = Network.fit(inputs, one_hot, settings, training.seed, output="softmax")
        return self
