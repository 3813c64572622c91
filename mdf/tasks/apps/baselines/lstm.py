"""App prediction as multi-label classification with an LSTM, after Xu et al."""

from functools import partial
from typing import Any

import numpy as np

from mdf.deepapp.questions import NEXT_APP
from mdf.tasks.apps.baselines import mfu
from mdf.tasks.apps.baselines.counts import validated
from mdf.tasks.apps.baselines.neural import Trainer, encoded, keras, predict
from mdf.tasks.apps.baselines.states import Describer, States
from mdf.tasks.apps.interface import Fitted, Past
from mdf.tasks.apps.tuning import best_cutoff

CANDIDATES, RANKED_CANDIDATES = 12, 24
SLOTS_SEEN = 8
UNITS = 48
ROWS = 960_000
STEPS = 4800


def fit(past: Past) -> Fitted:
    """The paper's fixed threshold of 0.8 gives way to one chosen on validation days."""
    candidates = RANKED_CANDIDATES if past.protocol == NEXT_APP else CANDIDATES
    describer = Describer(candidates, past.slot_seconds, SLOTS_SEEN)
    sample = describer.sample(past, ROWS // candidates)
    if sample is None:
        return mfu.fit(past)
    keras.utils.set_random_seed(past.seed)
    model = _network(sample.states)
    targets = np.where(sample.states.apps >= 0, sample.used, -1)
    trainer = Trainer(model, sample, targets, past.seed, past.options.steps or STEPS)
    steps = trainer.fit()
    replay = partial(map, partial(describer.scores, partial(predict, model)))
    _, questions = past.validation()
    cutoff, score = best_cutoff(past, replay(past.logs, questions), questions)
    trainer.finish()
    return Fitted(replay, cutoff, {"settings": {"steps": steps}, **validated(past, score)})


def _network(states: States) -> Any:
    layers, candidates = keras.layers, states.apps.shape[1]
    inputs, state = encoded(states, UNITS)
    memory = layers.LSTM(UNITS, unroll=True)(inputs[2])
    remembered = layers.Reshape((candidates, 4))(layers.Dense(4 * candidates)(memory))
    hidden = layers.Dense(UNITS // 2, "relu")(layers.Concatenate()([state, remembered]))
    model = keras.Model(inputs, layers.Flatten()(layers.Dense(1, "sigmoid")(hidden)))
    model.compile(keras.optimizers.Adam(4e-3), _loss)
    return model


def _loss(used: Any, chances: Any) -> Any:
    """Cross-entropy over the real candidates; padding is -1."""
    return keras.ops.sum(keras.ops.binary_crossentropy(keras.ops.relu(used), chances) * (used >= 0), axis=1)
