"""The paper's network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mdf.models.network import Network, NetworkSettings
from mdf.tasks.context.classifier import Classifier, Examples, searched
from mdf.tasks.context.linear import moments, standardised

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


@dataclass(frozen=True, eq=False)
class PaperNetwork(Classifier):
    """No class weights, as in the paper. Inputs are standardised, since only MDF's lie between 0 and 1."""

    is_thread_safe = False  # Keras has one seed for the process

    scale: np.ndarray
    network: Network

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        return cls._trained(examples, searched(cls._trained, examples, BEST, GRID))

    @classmethod
    def _trained(cls, examples: Examples, settings: NetworkSettings) -> Self:
        scale, targets = moments(examples.features), np.eye(examples.labels.max() + 1)[examples.labels]
        inputs = standardised(examples.features, scale)
        return cls(scale, Network.fit(inputs, targets, settings, examples.seed, output="softmax"))

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return self.network.predict(standardised(features, self.scale))

    def save(self, folder: Path) -> None:
        np.save(folder / "scale.npy", self.scale)
        self.network.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(np.load(folder / "scale.npy", allow_pickle=False), Network.load(folder))
