"""App prediction as multi-label classification with an LSTM, after Xu et al."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mdf.models.seeding import seeded
from mdf.tasks.apps.baselines.learned import CandidateEncoder, LearnedBaseline, TrainingSample
from mdf.tasks.apps.baselines.neural import (
    InputStatistics,
    Trainer,
    first_layer,
    keras,
    load_variables,
    outputs_of,
    save_variables,
)
from mdf.tasks.apps.options import NEXT_APP
from mdf.tasks.apps.queries import AppScores, ParticipantQueries, TrainingSet
from mdf.tasks.apps.scoring import best_cutoff

CANDIDATES, RANKED_CANDIDATES = 12, 24
RECENT_SLOTS = 8
UNITS = 48
LEARNING_RATE = 4e-3
TRAINING_CANDIDATES = 960_000


class Lstm(LearnedBaseline):
    """The paper's fixed threshold of 0.8 gives way to one that is chosen on validation days."""

    statistics: InputStatistics
    network: Any

    @property
    def extractor(self) -> CandidateEncoder:
        candidates = RANKED_CANDIDATES if self.protocol == NEXT_APP else CANDIDATES
        return CandidateEncoder(candidates, self.slot_seconds, RECENT_SLOTS)

    @property
    def sample_size(self) -> int:
        return TRAINING_CANDIDATES // self.extractor.candidates

    def train(self, data: TrainingSet, sample: TrainingSample) -> None:
        self.statistics = InputStatistics.of(sample.inputs)
        with seeded(data.seed):
            self.network = _network(self.statistics, self.extractor.candidates)
        self.network.compile(keras.optimizers.Adam(LEARNING_RATE), _loss)
        targets = np.where(sample.inputs.apps >= 0, sample.used, -1)
        trainer = Trainer(self.network, sample, targets, data.seed, data.options.steps)
        self.settings = {"steps": trainer.train_until_validation_worsens()}
        queries, answers = data.validation()
        scores = map(self.scores, queries.participants)
        self.cutoff, self.validation_score = best_cutoff(queries, answers, scores)
        trainer.train_on_all_days()

    def scores(self, asked: ParticipantQueries) -> AppScores:
        return self.extractor.scores(partial(outputs_of, self.network), asked)

    def save_weights(self, folder: Path) -> None:
        self.statistics.save(folder)
        save_variables(folder, self.network.get_weights())

    def load_weights(self, folder: Path) -> None:
        self.statistics = InputStatistics.load(folder)
        self.network = _network(self.statistics, self.extractor.candidates)
        self.network.set_weights(load_variables(folder))


def _network(statistics: InputStatistics, candidates: int) -> Any:
    """Each candidate's probability, from its features and from what the LSTM makes of the recent slots."""
    layers = keras.layers
    inputs, per_candidate = first_layer(statistics, candidates, RECENT_SLOTS, UNITS)
    _, _, recent = inputs
    memory = layers.LSTM(UNITS, unroll=True)(recent)
    remembered = layers.Reshape((candidates, 4))(layers.Dense(4 * candidates)(memory))
    hidden = layers.Dense(UNITS // 2, "relu")(layers.Concatenate()([per_candidate, remembered]))
    return keras.Model(inputs, layers.Flatten()(layers.Dense(1, "sigmoid")(hidden)))


def _loss(used: Any, probabilities: Any) -> Any:
    """The cross-entropy, summed over the candidates. `used` is -1 in the padding, which is left out."""
    cross_entropy = keras.ops.binary_crossentropy(keras.ops.relu(used), probabilities)
    return keras.ops.sum(cross_entropy * (used >= 0), axis=1)
