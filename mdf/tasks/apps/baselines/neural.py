"""What the LSTM and the DQN share: inputs, and training with early stopping."""

from typing import Any

import numpy as np

from mdf._utils.extras import import_keras
from mdf.tasks.apps.baselines.states import Sample, States

keras: Any = import_keras()

BATCH, PREDICTION_BATCH = 128, 512
ROUNDS, PATIENCE = 12, 3
MOST_PASSES = 30


def inputs_of(states: States) -> list[np.ndarray]:
    return [states.features, states.moment, states.recent]


def encoded(states: States, units: int) -> tuple[list[Any], Any]:
    """Inputs shaped like `states`, and `units` numbers per candidate from weights that all of them share."""
    features, moment, _ = inputs = [keras.Input(part.shape[1:]) for part in inputs_of(states)]
    own = keras.layers.Dense(units)(_standardised(features, states.features[states.apps >= 0]))
    common = keras.layers.Dense(units)(_standardised(moment, states.moment))
    return inputs, keras.ops.relu(own + keras.ops.expand_dims(common, 1))


def _standardised(tensor: Any, values: np.ndarray) -> Any:
    return keras.layers.Normalization(mean=values.mean(axis=0), variance=values.var(axis=0) + 0.01)(tensor)


class Trainer:
    """Trains a compiled `model` on `targets`, which have a row per question of the `sample`."""

    def __init__(self, model: Any, sample: Sample, targets: np.ndarray, seed: int, steps: int) -> None:
        self.model, self.sample, self.targets = model, sample, targets.astype(np.float32)
        self.random = np.random.default_rng(seed)
        self.round = max(min(steps, MOST_PASSES * len(targets) // BATCH + ROUNDS) // ROUNDS, 1)

    def fit(self) -> int:
        """Train on the fitting days, and keep the weights that validate best. Returns their step count."""
        held = self.random.permutation(np.flatnonzero(self.sample.validating))[: 64 * BATCH]
        held = np.resize(held, (-(-len(held) // BATCH), BATCH))
        lowest, best, weights = np.inf, 0, self.model.get_weights()
        for number in range(1, ROUNDS + 1):
            self._train(np.flatnonzero(self.sample.fitting))
            loss = sum(self._loss(rows) for rows in held)
            if loss < lowest:
                lowest, best, weights = loss, number, self.model.get_weights()
            elif number - best >= PATIENCE:
                break
            self.model.optimizer.learning_rate = float(self.model.optimizer.learning_rate) * 0.8
        self.model.set_weights(weights)
        return best * self.round

    def finish(self) -> None:
        """One more round, on all the training days."""
        self._train(np.arange(len(self.targets)))

    def _batch(self, rows: np.ndarray) -> tuple[Any, ...]:
        return inputs_of(self.sample.states.take(rows)), self.targets[rows], self.sample.weights[rows]

    def _loss(self, rows: np.ndarray) -> float:
        self.model.reset_metrics()
        return float(self.model.test_on_batch(*self._batch(rows)))

    def _train(self, rows: np.ndarray) -> None:
        for batch in np.resize(self.random.permutation(rows), (self.round, BATCH)):
            self.model.train_on_batch(*self._batch(batch))


def predict(model: Any, states: States) -> np.ndarray:
    """The model's outputs, in batches of one size, so that it compiles once."""
    count = len(states.apps)
    batches = np.resize(np.arange(count), (-(-count // PREDICTION_BATCH), PREDICTION_BATCH))
    return np.concatenate([model.predict_on_batch(inputs_of(states.take(rows))) for rows in batches])[:count]
