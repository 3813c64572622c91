"""The MDF paper's feed-forward network, which all three of its tasks use."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mdf._utils.extras import import_keras

keras: Any = import_keras()

PREDICTION_BATCH = 4096
LOSSES = {"softmax": "categorical_crossentropy", "sigmoid": "binary_crossentropy"}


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
        model.compile(keras.optimizers.Adamax(settings.learning_rate), LOSSES[output])
        features, targets = features.astype(np.float32), targets.astype(np.float32)
        weights = np.ones(len(features), np.float32) if weights is None else weights.astype(np.float32)
        if keras.backend.backend() == "jax":
            fit_on_jax(model, (features, targets, weights), settings, seed)
        else:
            model.fit(
                features, targets, settings.batch_size, settings.epochs, verbose=0, sample_weight=weights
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


def fit_on_jax(model: Any, data: tuple[np.ndarray, ...], settings: NetworkSettings, seed: int) -> None:
    """What `model.fit` does, with a whole epoch compiled as one loop, so that no step returns to Python.

    The batches of an epoch are equal in size: the first shuffled rows come again to fill the last.
    """
    import jax

    optimizer, loss_of = model.optimizer, keras.losses.get(model.loss)
    optimizer.build(model.trainable_variables)
    groups = (model.trainable_variables, model.non_trainable_variables, optimizer.variables)

    def loss(trained: Any, carried: Any, features: Any, targets: Any, weights: Any) -> Any:
        outputs, carried = model.stateless_call(trained, carried, features, training=True)
        return (loss_of(targets, outputs) * weights).mean(), carried

    @jax.jit
    def epoch(state: Any, columns: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            trained, carried, moments = state
            batch = (column[rows] for column in columns)
            gradients, carried = jax.grad(loss, has_aux=True)(trained, carried, *batch)
            trained, moments = optimizer.stateless_apply(moments, gradients, trained)
            return (trained, list(carried), moments), None

        return jax.lax.scan(step, state, batches)[0]

    state = tuple([variable.value for variable in group] for group in groups)
    columns, count, random = jax.device_put(data), len(data[0]), np.random.default_rng(seed)
    shape = (-(-count // settings.batch_size), min(settings.batch_size, count))
    for _ in range(settings.epochs):
        # Waiting for each epoch lets Ctrl-C through.
        state = jax.block_until_ready(epoch(state, columns, np.resize(random.permutation(count), shape)))
    for group, values in zip(groups, state, strict=True):
        for variable, value in zip(group, values, strict=True):
            variable.assign(value)
