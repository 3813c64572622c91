"""What the LSTM and the DQN share: their first layer, training with early stopping, and storage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from mdf._utils.extras import import_keras
from mdf.models.storage import StoredArrays, load_arrays, save_arrays
from mdf.tasks.apps.baselines.learned import CandidateFeatures, TrainingSample

keras: Any = import_keras()

BATCH, PREDICTION_BATCH = 128, 512
VALIDATION_BATCHES = 64
STEPS = 4800
ROUNDS, PATIENCE = 12, 3  # the steps are taken in rounds, after each of which the loss is validated
RATE_DECAY = 0.8  # after each round
MOST_PASSES = 30
VARIABLES_FILE = "variables.npz"


@dataclass(frozen=True, eq=False)
class InputStatistics(StoredArrays):
    """The mean and the variance of each input, by which a network standardises it."""

    FILE: ClassVar[str] = "statistics.npz"

    features_mean: np.ndarray
    features_variance: np.ndarray
    moment_mean: np.ndarray
    moment_variance: np.ndarray

    @classmethod
    def of(cls, inputs: CandidateFeatures) -> Self:
        features, moment = inputs.features[inputs.apps >= 0], inputs.moment
        return cls(features.mean(axis=0), features.var(axis=0), moment.mean(axis=0), moment.var(axis=0))


def first_layer(
    statistics: InputStatistics, candidates: int, recent_slots: int, units: int
) -> tuple[list[Any], Any]:
    """The Keras inputs for `CandidateFeatures`, and `units` numbers per candidate from shared weights."""

    def standardised(tensor: Any, mean: np.ndarray, variance: np.ndarray) -> Any:
        return keras.layers.Normalization(mean=mean, variance=variance + 0.01)(tensor)

    features = keras.Input((candidates, len(statistics.features_mean)))
    moment = keras.Input((len(statistics.moment_mean),))
    recent = keras.Input((recent_slots, candidates + 1))
    own = keras.layers.Dense(units)(
        standardised(features, statistics.features_mean, statistics.features_variance)
    )
    common = keras.layers.Dense(units)(
        standardised(moment, statistics.moment_mean, statistics.moment_variance)
    )
    return [features, moment, recent], keras.ops.relu(own + keras.ops.expand_dims(common, 1))


def as_keras_inputs(inputs: CandidateFeatures) -> list[np.ndarray]:
    return [inputs.features, inputs.moment, inputs.recent]


def outputs_of(network: Any, inputs: CandidateFeatures) -> np.ndarray:
    """The network's outputs. All batches are filled up to one size, so that it is compiled only once."""
    count = len(inputs.apps)
    batches = _whole_batches(np.arange(count), PREDICTION_BATCH)
    outputs = [network.predict_on_batch(as_keras_inputs(inputs.take(rows))) for rows in batches]
    return np.concatenate(outputs)[:count]


class Trainer:
    """Trains a compiled `network` on `targets`, which have a row for each query of the `sample`."""

    def __init__(
        self, network: Any, sample: TrainingSample, targets: np.ndarray, seed: int, steps: int
    ) -> None:
        self.network, self.sample, self.targets = network, sample, targets.astype(np.float32)
        self.random = np.random.default_rng(seed)
        most_steps = MOST_PASSES * len(targets) // BATCH + ROUNDS
        self.steps_per_round = max(min(steps or STEPS, most_steps) // ROUNDS, 1)

    def train_until_validation_worsens(self) -> int:
        """Train on the fitting days, and keep the weights that validate best. Returns their step count."""
        network, optimizer = self.network, self.network.optimizer
        shuffled = self.random.permutation(np.flatnonzero(self.sample.is_validation))
        validation = _whole_batches(shuffled[: VALIDATION_BATCHES * BATCH], BATCH)
        lowest_loss, best_round, best_weights = np.inf, 0, network.get_weights()
        for number in range(1, ROUNDS + 1):
            self._train_round(np.flatnonzero(self.sample.is_fitting))
            loss = sum(self._loss(rows) for rows in validation)
            if loss < lowest_loss:
                lowest_loss, best_round, best_weights = loss, number, network.get_weights()
            elif number - best_round >= PATIENCE:
                break
            optimizer.learning_rate = float(optimizer.learning_rate) * RATE_DECAY
        network.set_weights(best_weights)
        return best_round * self.steps_per_round

    def train_on_all_days(self) -> None:
        """One more round, in which the validation days take part."""
        self._train_round(np.arange(len(self.targets)))

    def _batch(self, rows: np.ndarray) -> tuple[Any, ...]:
        return as_keras_inputs(self.sample.inputs.take(rows)), self.targets[rows], self.sample.weights[rows]

    def _loss(self, rows: np.ndarray) -> float:
        self.network.reset_metrics()
        return float(self.network.test_on_batch(*self._batch(rows)))

    def _train_round(self, rows: np.ndarray) -> None:
        for batch in np.resize(self.random.permutation(rows), (self.steps_per_round, BATCH)):
            self.network.train_on_batch(*self._batch(batch))


def save_variables(folder: Path, values: Sequence[np.ndarray]) -> None:
    save_arrays(folder / VARIABLES_FILE, {str(number): value for number, value in enumerate(values)})


def load_variables(folder: Path) -> list[np.ndarray]:
    return list(load_arrays(folder / VARIABLES_FILE).values())


def _whole_batches(rows: np.ndarray, size: int) -> np.ndarray:
    """The rows in batches of exactly this size. The first rows come again to fill the last batch."""
    return np.resize(rows, (math.ceil(len(rows) / size), size))
