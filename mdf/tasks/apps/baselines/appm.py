"""APPM (Parate et al., 2013): prediction by partial match, and the distribution of the time until use."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdf.deepapp.log import Log
from mdf.deepapp.questions import ACTIVE_SLOTS, NEXT_APP, SLOTS, Questions, ask
from mdf.tasks.apps.baselines.counts import (
    Counter,
    Cue,
    Instants,
    always,
    best_of,
    both,
    hour,
    limit_of,
    searched,
)
from mdf.tasks.apps.interface import Fitted, Past, Scores

CHOICES = {
    "order": (2, 1, 3, 4),
    "memory": (100, 10, 30, 1000),
    "strength": (10, 3, 30),
    "timed": (True, False),
}
TIMING_MEMORY = 500


def fit(past: Past) -> Fitted:
    """Orders are blended by how often their context was seen, where APPM weighs them by past accuracy."""
    return searched(past, partial(scores, protocol=past.protocol), CHOICES)


def scores(
    log: Log, questions: Questions, protocol: str, order: int, memory: float, strength: float, timed: bool
) -> Scores:
    """What follows the last `order` apps and, if `timed`, this pause; times the chance of any use."""
    if not len(log.apps):
        return best_of(log.apps, np.zeros((len(questions), 0)), None)
    apps, instants = np.unique(log.apps), Instants.of(log)
    differs = np.append(True, instants.symbols[1:] != instants.symbols[:-1])
    sequence = Instants(instants.times[differs], instants.symbols[differs])
    contexts: list[Cue] = [always]
    for back in range(order):
        contexts.append(both(contexts[-1], partial(sequence.latest, back=back)))
    after_pause = both(instants.idle_bin, sequence.latest)
    history = ask(log, NEXT_APP if protocol == NEXT_APP else ACTIVE_SLOTS)
    values = Counter(history, questions.moments, apps, memory).rates(
        contexts + [after_pause] * timed, strength
    )
    if protocol == SLOTS:
        every = ask(log, SLOTS)
        active = np.unique(every.answer_rows)
        any_use = replace(every, answer_rows=active, answer_apps=np.zeros_like(active))
        pauses = [always, instants.idle_bin, both(instants.idle_bin, hour), after_pause]
        values *= Counter(any_use, questions.moments, np.zeros(1, np.int64), TIMING_MEMORY).rates(pauses, 20)
    return best_of(apps, values, limit_of(protocol))
