"""The MDF paper's feed-forward network, which all three of its tasks use."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mdf.extras import import_keras

keras: Any = import_keras()

PREDICTION_BATCH = 4096


@dataclass(frozen=True)
class NetworkSettings:
    """The hyperparameters of the paper's tables 1, 3 and 4."""

    layers: int
    hidden_units: int
    learning_rate: float
    dropout_rate: float
    batch_size: int
    epochs: int


class Network:
    """Dense ReLU layers, each followed by batch normalisation and dropout, trained with Adamax."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        targets: np.ndarray,
        settings: NetworkSettings,
        seed: int,
        *,
        output: Literal["softmax", "sigmoid"],
        weights: np.ndarray | None = None,
    ) -> "Network":
        """Train on features with no NaN. `targets` has a column of 0 or 1 per class, or per binary label."""
        keras.utils.set_random_seed(seed)
        layers = [keras.Input((features.shape[1],))]
        for _ in range(settings.layers):
            layers += [
                keras.layers.Dense(settings.hidden_units, activation="relu"),
                keras.layers.BatchNormalization(),
                keras.layers.Dropout(settings.dropout_rate),
            ]
        model = keras.Sequential([*layers, keras.layers.Dense(targets.shape[1], activation=output)])
        model.compile(
            keras.optimizers.Adamax(settings.learning_rate),
            "categorical_crossentropy" if output == "softmax" else "binary_crossentropy",
        )
        model.fit(
            features.astype(np.float32),
            targets.astype(np.float32),
            sample_weight=weights,
            batch_size=settings.batch_size,
            epochs=settings.epochs,
            verbose=0,
        )
        return cls(model)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """One row of probabilities per sample."""
        return self.model.predict(features.astype(np.float32), batch_size=PREDICTION_BATCH, verbose=0)

    def save(self, folder: Path) -> None:
        self.model.save(folder / "network.keras")

    @classmethod
    def load(cls, folder: Path) -> "Network":
        return cls(keras.saving.load_model(folder / "network.keras", compile=False, safe_mode=True))
