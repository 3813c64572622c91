"""A deep Q-network (Mnih et al., 2015) with one output for each set of a participant's likeliest apps.

On a log, an action does not change the next state. The discounted future then adds the same to every action,
and is left out. A log also reveals every action's reward, so each step trains all outputs, and nothing needs
to be explored.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES
from mdf.models.seeding import seeded
from mdf.tasks.apps.baselines.learned import (
    QUERIES_PER_BATCH,
    CandidateEncoder,
    CandidateFeatures,
    LearnedBaseline,
    TrainingSample,
)
from mdf.tasks.apps.baselines.neural import (
    BATCH,
    InputStatistics,
    Trainer,
    as_keras_inputs,
    first_layer,
    keras,
    load_variables,
    outputs_of,
    save_variables,
)
from mdf.tasks.apps.options import ACTIVE_SLOTS, NEXT_APP, SLOTS
from mdf.tasks.apps.queries import AppScores, ParticipantQueries, TrainingSet, right_answers
from mdf.tasks.apps.scoring import validation_score

CANDIDATES = 10
UNITS = 64
LEARNING_RATE = 3e-3
TRAINING_QUERIES = 80_000
ONLINE_RATES = (0.0, 2e-4)
# What naming one more app may cost. The best set of every size is kept, so that one replay tries every cost.
COSTS = {
    SLOTS: np.arange(0.05, 0.61, 0.025),
    ACTIVE_SLOTS: np.arange(-0.06, 0.061, 0.005),
    NEXT_APP: np.zeros(1),
}

# An action is a number whose bit i says whether candidate i is named. `MEMBERS` spells out those bits.
MEMBERS = (np.arange(2**CANDIDATES)[:, None] >> np.arange(CANDIDATES) & 1).astype(np.float32)
_ACTIONS_BY_SIZE = [np.flatnonzero(MEMBERS.sum(axis=1) == size) for size in range(CANDIDATES + 1)]


class BestActions(NamedTuple):
    """For each query, the best action of each size or, for `next-app`, the action of each single app."""

    apps: np.ndarray  # the candidates
    actions: np.ndarray
    values: np.ndarray  # the actions' Q-values


class Dqn(LearnedBaseline):
    """The stopping step, the cost of naming an app and whether to learn online are chosen on validation days.

    The model is `general`: the values of the network's and the optimizer's variables. `network` is only where
    each participant's copy of them runs and learns.
    """

    statistics: InputStatistics
    general: list[np.ndarray]
    network: Any

    @property
    def extractor(self) -> CandidateEncoder:
        return CandidateEncoder(CANDIDATES, self.slot_seconds)

    @property
    def sample_size(self) -> int:
        return TRAINING_QUERIES

    def train(self, data: TrainingSet, sample: TrainingSample) -> None:
        self.statistics = InputStatistics.of(sample.inputs)
        with seeded(data.seed):
            self._build()
        targets = np.column_stack([sample.used, sample.sizes])
        trainer = Trainer(self.network, sample, targets, data.seed, data.options.steps)
        steps = trainer.train_until_validation_worsens()
        self.general = [variable.numpy() for variable in self._variables]

        queries, answers = data.validation()
        trials = []
        for rate in ONLINE_RATES:
            replayed = [self._replay(asked, rate) for asked in queries.participants]
            for cost in np.round(COSTS[self.protocol], 3).tolist():
                scores = (choose(best, self.protocol, cost) for best in replayed)
                settings = {"steps": steps, "online_rate": rate, "cost": cost}
                trials.append((validation_score(queries, answers, scores), settings))
        self.validation_score, self.settings = max(trials, key=lambda trial: trial[0])

        self._start_from_general()
        trainer.train_on_all_days()
        self.general = [variable.numpy() for variable in self._variables]

    def scores(self, asked: ParticipantQueries) -> AppScores:
        return choose(self._replay(asked, self.settings["online_rate"]), self.protocol, self.settings["cost"])

    def save_weights(self, folder: Path) -> None:
        self.statistics.save(folder)
        save_variables(folder, self.general)

    def load_weights(self, folder: Path) -> None:
        self.statistics, self.general = InputStatistics.load(folder), load_variables(folder)
        self._build()

    def _build(self) -> None:
        self.network = q_network(self.statistics, CANDIDATES)
        self.network.compile(keras.optimizers.Adam(LEARNING_RATE), partial(_loss, protocol=self.protocol))
        self.network.optimizer.build(self.network.trainable_variables)

    @property
    def _variables(self) -> list[Any]:
        return [*self.network.trainable_variables, *self.network.optimizer.variables]

    def _start_from_general(self) -> None:
        for variable, value in zip(self._variables, self.general, strict=True):
            variable.assign(value)

    def _replay(self, asked: ParticipantQueries, online_rate: float) -> BestActions:
        """Value the actions of one participant. Online, each batch is learnt from after it is answered."""
        self._start_from_general()
        self.network.optimizer.learning_rate = online_rate
        right = right_answers(asked, self.protocol)
        sizes = right.sizes
        no_apps, no_values = np.empty((0, CANDIDATES), np.int64), np.empty((0, len(MEMBERS)), np.float32)
        parts = [best_actions(no_apps, no_values, self.protocol)]
        batch_size = BATCH if online_rate else QUERIES_PER_BATCH
        for rows, inputs in self.extractor.batches(asked.log, asked.moments, batch_size):
            parts.append(best_actions(inputs.apps, outputs_of(self.network, inputs), self.protocol))
            if online_rate and len(rows) == BATCH:
                targets = np.column_stack([right.contains(inputs.apps, rows), sizes[rows]]).astype(np.float32)
                self.network.train_on_batch(as_keras_inputs(inputs), targets, np.ones(BATCH, np.float32))
        return BestActions(*map(np.concatenate, zip(*parts, strict=True)))


def q_network(statistics: InputStatistics, candidates: int) -> Any:
    """A Keras model with a Q-value for each set of the candidates."""
    layers = keras.layers
    inputs, per_candidate = first_layer(statistics, candidates, 0, UNITS // 2)
    hidden = layers.Dense(UNITS)(layers.Flatten()(layers.Dense(4, "sigmoid")(per_candidate)))
    return keras.Model(inputs, layers.Dense(2**candidates, kernel_initializer="zeros")(hidden))


def rewards(targets: Any, protocol: str) -> Any:
    """Every action's hits or, for `active-slots`, its F1.

    A row of `targets` says which candidates were used, and ends with the number of all apps used.
    """
    used, size = targets[:, :CANDIDATES], targets[:, CANDIDATES:]
    hits = keras.ops.matmul(used, MEMBERS.T)
    if protocol == ACTIVE_SLOTS:
        return 2 * hits / keras.ops.maximum(size + MEMBERS.sum(axis=1), 1)
    return hits


def _loss(targets: Any, values: Any, protocol: str) -> Any:
    return keras.ops.mean(keras.ops.square(values - rewards(targets, protocol)), axis=1)


def best_actions(apps: np.ndarray, values: np.ndarray, protocol: str) -> BestActions:
    """Of the Q-`values` of all actions, the few that `choose` needs."""
    if protocol == NEXT_APP:
        actions = np.tile(_ACTIONS_BY_SIZE[1], (len(apps), 1))
    else:
        # The padding comes last, so the actions that name none of it are those with the lowest numbers.
        is_possible = np.arange(len(MEMBERS)) < 2 ** (apps >= 0).sum(axis=1)[:, None]
        values = np.where(is_possible, values, -np.inf)
        actions = np.column_stack([sized[values[:, sized].argmax(axis=1)] for sized in _ACTIONS_BY_SIZE])
    return BestActions(apps, actions, np.take_along_axis(values, actions, axis=1))


def choose(best: BestActions, protocol: str, cost: float) -> AppScores:
    """1 for the apps of the set that is worth most after their `cost`. For `next-app`, each app's Q-value."""
    if protocol == NEXT_APP:
        return AppScores(best.apps, best.values)
    size = (best.values - cost * np.arange(CANDIDATES + 1)).argmax(axis=1)
    return AppScores(best.apps, MEMBERS[best.actions[np.arange(len(size)), size]])


def exhaustive_decision(apps: int = 20) -> Callable[[], int]:
    """A call to time: one pass of this network, untrained, and the best of its 2^`apps` actions.

    It is compiled already, and the state is given. At 20 apps the weights take 270 MB.
    """
    inputs = CandidateFeatures(
        apps=np.arange(apps)[None],
        features=np.ones((1, apps, len(APP_FEATURES)), np.float32),
        moment=np.ones((1, len(MOMENT_FEATURES)), np.float32),
        recent=np.ones((1, 0, apps + 1), np.float32),
    )
    network = q_network(InputStatistics.of(inputs), apps)

    def decide() -> int:
        return int(network.predict_on_batch(as_keras_inputs(inputs)).argmax())

    decide()
    return decide
