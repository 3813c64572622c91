"""Gradient-boosted trees that score each of a participant's likeliest apps."""

from functools import partial
from typing import Any

import lightgbm
import numpy as np

from mdf.deepapp.questions import NEXT_APP, SLOTS
from mdf.models.threads import threads_for
from mdf.tasks.apps.baselines import mfu
from mdf.tasks.apps.baselines.counts import validated
from mdf.tasks.apps.baselines.states import Describer, States
from mdf.tasks.apps.interface import Fitted, Past, Replay
from mdf.tasks.apps.tuning import best_cutoff

ROWS = 360_000
CANDIDATES, RANKED_CANDIDATES = 12, 24
LEAVES = (15, 63)
MOST_TREES, PATIENCE = 200, 10
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "max_bin": 63,
    "feature_fraction": 0.4,
    "lambda_l2": 10.0,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
# Most candidates of most slots are hopeless: stop adding trees once the chance is below 1%.
_SHORTCUT = {"pred_early_stop": True, "pred_early_stop_freq": 10, "pred_early_stop_margin": 9.2}


def fit(past: Past) -> Fitted:
    """Leaves, trees and the cutoff are chosen on validation days, then the trees are grown on all days."""
    describer = Describer(RANKED_CANDIDATES if past.protocol == NEXT_APP else CANDIDATES, past.slot_seconds)
    sample = describer.sample(past, ROWS // describer.candidates)
    if sample is None:
        return mfu.fit(past)
    question, labels = np.nonzero(sample.states.apps >= 0)[0], sample.used[sample.states.apps >= 0]
    parameters = PARAMETERS | {"seed": past.seed, "num_threads": threads_for(len(labels))}
    every = lightgbm.Dataset(_rows(sample.states), labels, weight=sample.weights[question], params=parameters)
    every.construct()  # which bins the rows, and lets go of them
    fitting, validating = (
        every.subset(np.flatnonzero(mask[question]).tolist()) for mask in (sample.fitting, sample.validating)
    )
    boosters = [
        lightgbm.train(
            parameters | {"num_leaves": leaves},
            fitting,
            MOST_TREES,
            [validating],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        for leaves in LEAVES
    ]
    best = min(boosters, key=lambda booster: booster.best_score["valid_0"]["binary_logloss"])

    def replay_of(booster: lightgbm.Booster) -> Replay:
        shortcut = _SHORTCUT if past.protocol == SLOTS else {}
        return partial(map, partial(describer.scores, partial(_predict, booster, shortcut)))

    _, questions = past.validation()
    cutoff, score = best_cutoff(past, replay_of(best)(past.logs, questions), questions)
    settings = {"num_leaves": LEAVES[boosters.index(best)], "num_iterations": max(best.best_iteration, 1)}
    final = lightgbm.train(parameters | settings, every)
    return Fitted(replay_of(final), cutoff, {"settings": settings, **validated(past, score)})


def _rows(states: States) -> np.ndarray:
    """For each real candidate: its features, its question's, and its place among the candidates."""
    is_real, own = states.apps >= 0, states.features.shape[2]
    rows = np.empty((is_real.sum(), own + states.moment.shape[1] + 1), np.float32)
    row_of = is_real.cumsum().reshape(is_real.shape) - 1
    for place, has in enumerate(is_real.T):  # a place at a time, so that the rows are never held twice
        at = row_of[has, place]
        rows[at, :own], rows[at, own:-1], rows[at, -1] = (
            states.features[has, place],
            states.moment[has],
            place,
        )
    return rows


def _predict(booster: lightgbm.Booster, shortcut: dict[str, Any], states: States) -> np.ndarray:
    values, rows = np.zeros(states.apps.shape, np.float32), _rows(states)
    if len(rows):
        values[states.apps >= 0] = booster.predict(rows, num_threads=threads_for(len(rows)), **shortcut)
    return values
