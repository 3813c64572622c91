"""A deep Q-network (Mnih et al., 2015) with one output for each set of a participant's likeliest apps.

On a log an action does not change the next state, so the discounted future adds the same to every action and
is left out. The log also reveals every action's reward, so each step trains all outputs, with no exploration.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mdf.deepapp.log import Log
from mdf.deepapp.questions import ACTIVE_SLOTS, NEXT_APP, SLOTS, Questions
from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES
from mdf.tasks.apps.baselines import mfu
from mdf.tasks.apps.baselines.counts import validated
from mdf.tasks.apps.baselines.neural import BATCH, Trainer, encoded, inputs_of, keras, predict
from mdf.tasks.apps.baselines.states import Describer, States
from mdf.tasks.apps.interface import Fitted, Past, Scores
from mdf.tasks.apps.tuning import best_cutoff

APPS = 10
UNITS = 64
QUESTIONS = 80_000
STEPS = 4800
ONLINE_RATES = (0.0, 2e-4)
# What naming one more app costs. The best set of every size is kept, so that one replay tries them all.
COSTS = {SLOTS: np.arange(0.05, 0.61, 0.025), ACTIVE_SLOTS: np.arange(-0.06, 0.061, 0.005)}


def fit(past: Past) -> Fitted:
    """The stopping step, the cost of naming an app and whether to learn online are chosen on validation."""
    describer = Describer(APPS, past.slot_seconds)
    sample = describer.sample(past, QUESTIONS)
    if sample is None:
        return mfu.fit(past)
    keras.utils.set_random_seed(past.seed)
    model = _network(sample.states)
    model.compile(keras.optimizers.Adam(3e-3), partial(_loss, protocol=past.protocol))
    targets = np.column_stack([sample.used, sample.sizes])
    trainer = Trainer(model, sample, targets, past.seed, past.options.steps or STEPS)
    steps = trainer.fit()
    _, questions = past.validation()
    judge = best_cutoff if past.protocol == NEXT_APP else mfu.all_named
    trials = []
    for rate in ONLINE_RATES:
        agent = _Agent(model, describer, past.protocol, rate)
        values = list(map(agent.values, past.logs, questions))
        for cost in np.round(COSTS.get(past.protocol, [0.0]), 3).tolist():
            priced = replace(agent, cost=cost)
            trials.append((judge(past, map(priced.chosen, values), questions)[1], priced))
    score, agent = max(trials, key=lambda trial: trial[0])
    trainer.finish()
    settings = {"steps": steps, "online_rate": agent.online_rate, "cost": agent.cost}
    return Fitted(agent.replay, details={"settings": settings, **validated(past, score)})


def exhaustive_decision(apps: int = 20) -> Callable[[], int]:
    """A call to time: one pass of this network, untrained, and the best of its 2^`apps` outputs.

    It is compiled already, and the state is given. At 20 apps the weights take 270 MB.
    """
    shapes = (1, apps, len(APP_FEATURES)), (1, len(MOMENT_FEATURES)), (1, 0, apps + 1)
    states = States(np.arange(apps)[None], *(np.ones(shape, np.float32) for shape in shapes))
    model = _network(states)

    def decide() -> int:
        return int(model.predict_on_batch(inputs_of(states)).argmax())

    decide()
    return decide


def members(actions: np.ndarray) -> np.ndarray:
    """Which candidates each action names: bit i of its number stands for candidate i."""
    return (actions[..., None] >> np.arange(APPS) & 1).astype(np.float32)


_SETS = members(np.arange(2**APPS))
_BY_SIZE = [np.flatnonzero(_SETS.sum(axis=1) == size) for size in range(APPS + 1)]


def rewards(answers: Any, protocol: str) -> Any:
    """Every action's hits or, for `active-slots`, its F1. `answers`: the candidates used, then the size."""
    hits = keras.ops.matmul(answers[:, :APPS], _SETS.T)
    if protocol == ACTIVE_SLOTS:
        return 2 * hits / keras.ops.maximum(answers[:, APPS:] + _SETS.sum(axis=1), 1)
    return hits


def _loss(answers: Any, values: Any, protocol: str) -> Any:
    return keras.ops.mean(keras.ops.square(values - rewards(answers, protocol)), axis=1)


def _network(states: States) -> Any:
    layers = keras.layers
    inputs, state = encoded(states, UNITS // 2)
    hidden = layers.Dense(UNITS)(layers.Flatten()(layers.Dense(4, "sigmoid")(state)))
    return keras.Model(inputs, layers.Dense(2 ** states.apps.shape[1], kernel_initializer="zeros")(hidden))


_Values = tuple[np.ndarray, np.ndarray, np.ndarray]  # candidates; the actions kept; their Q-values


@dataclass(frozen=True, eq=False)
class _Agent:
    model: Any
    describer: Describer
    protocol: str
    online_rate: float
    cost: float = 0.0

    def replay(self, logs: Sequence[Log], questions: Sequence[Questions]) -> Iterator[Scores]:
        return map(self.chosen, map(self.values, logs, questions))

    def values(self, log: Log, questions: Questions) -> _Values:
        """Each participant starts from the general weights, which online steps then make their own."""
        optimizer, parts = self.model.optimizer, []
        variables = [*self.model.trainable_variables, *optimizer.variables]
        general, sizes = [variable.numpy() for variable in variables], questions.sizes
        optimizer.learning_rate = self.online_rate
        block = BATCH if self.online_rate else 16 * BATCH
        for number, states in enumerate(self.describer.blocks(log, questions.moments, block)):
            parts.append(self._kept(states.apps, predict(self.model, states)))
            if self.online_rate and len(states.apps) == block:
                rows = number * block + np.arange(block)
                answers = np.column_stack([questions.used(states.apps, rows), sizes[rows]])
                weights = np.ones(block, np.float32)
                self.model.train_on_batch(inputs_of(states), answers.astype(np.float32), weights)
        for variable, value in zip(variables, general, strict=True):
            variable.assign(value)
        empty = self._kept(np.empty((0, APPS), np.int64), np.empty((0, 2**APPS), np.float32))
        apps, actions, values = map(np.concatenate, zip(empty, *parts, strict=True))
        return apps, actions, values

    def _kept(self, apps: np.ndarray, values: np.ndarray) -> _Values:
        """The best set of each size or, for ranking, every single app. No set may name padding."""
        if self.protocol == NEXT_APP:
            actions = np.tile(_BY_SIZE[1], (len(apps), 1))
        else:
            values = np.where(np.arange(2**APPS) < 2 ** (apps >= 0).sum(axis=1)[:, None], values, -np.inf)
            actions = np.column_stack([sets[values[:, sets].argmax(axis=1)] for sets in _BY_SIZE])
        return apps, actions, np.take_along_axis(values, actions, axis=1)

    def chosen(self, kept: _Values) -> Scores:
        apps, actions, values = kept
        if self.protocol == NEXT_APP:
            return Scores(apps, values)
        size = (values - self.cost * np.arange(APPS + 1)).argmax(axis=1)
        return Scores(apps, members(actions[np.arange(len(apps)), size]))
