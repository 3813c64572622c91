"""The paper's network."""

from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from mdf.models.network import LOSSES, PREDICTION_BATCH, Network, NetworkSettings, fit_on_jax, keras
from mdf.models.storage import expect
from mdf.tasks.pcars.samples import Classifier


class PaperNetwork(Classifier):
    """One hidden layer of 200 units with dropout of 0.8, on one-hot samples (Campana and Delmastro, table 4).

    Learning rate, batch size and epochs are those of table 3. The first layer adds up rows of its weights,
    which equals a dense layer on one-hot input and needs no matrix of samples by apps.
    """

    DEFAULTS = NetworkSettings(1, 200, learning_rate=0.001, dropout_rate=0.8, batch_size=128, epochs=100)
    GRID: ClassVar = {
        "layers": (1, 2, 3),
        "hidden_units": (100, 200),
        "learning_rate": (0.001, 0.01, 0.1),
        "dropout_rate": tuple(tenths / 10 for tenths in range(10)),
        "batch_size": (128, 512, 1024),
        "epochs": (50, 100, 200),
    }

    def learn(self, fields: np.ndarray, is_use: np.ndarray, settings: Any, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        inputs, bias = self._with_bias(fields), self._bias
        given = keras.Input((inputs.shape[1],))
        rows = keras.layers.Embedding(bias + 1, settings.hidden_units, "glorot_uniform")(given)
        is_known = keras.ops.expand_dims(keras.ops.minimum(given, 1), -1)
        hidden = keras.ops.relu(keras.ops.sum(rows * is_known, axis=1))
        for layer in range(settings.layers):
            if layer:
                hidden = keras.layers.Dense(settings.hidden_units, activation="relu")(hidden)
            hidden = keras.layers.Dropout(settings.dropout_rate)(keras.layers.BatchNormalization()(hidden))
        model = keras.Model(given, keras.layers.Dense(1, activation="sigmoid")(hidden))
        model.compile(keras.optimizers.Adamax(settings.learning_rate), LOSSES["sigmoid"])
        targets = is_use[:, None].astype(np.float32)
        if keras.backend.backend() == "jax":
            fit_on_jax(model, (inputs, targets, np.ones(len(inputs), np.float32)), settings, seed)
        else:
            model.fit(inputs, targets, settings.batch_size, settings.epochs, verbose=0)
        self.network = Network(model)

    def chances(self, fields: np.ndarray) -> np.ndarray:
        # Whole batches, since each new shape is compiled anew.
        shape = -(-len(fields) // PREDICTION_BATCH), PREDICTION_BATCH, fields.shape[1] + 1
        batches = np.resize(self._with_bias(fields), shape)
        chances = np.concatenate([self.network.model.predict_on_batch(batch) for batch in batches])
        return chances[: len(fields), 0]

    def check(self, participants: int, apps: int, contexts: int) -> None:
        expect(len(self.network.model.get_weights()[0]) == self._bias + 1)

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.network.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = super().load(folder)
        model.network = Network.load(folder)
        return model

    @property
    def _bias(self) -> int:
        return int(max(code.max() for code in self.codes)) + 1

    def _with_bias(self, fields: np.ndarray) -> np.ndarray:
        return np.column_stack([fields, np.full(len(fields), self._bias)]).astype(np.float32)
