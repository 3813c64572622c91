"""FALCON (Yan et al., 2012): session triggers, location, time of day and bursts."""

from functools import partial

import numpy as np

from mdf.deepapp.log import Log
from mdf.deepapp.questions import Questions, ask
from mdf.tasks.apps.baselines.counts import Counter, Instants, always, best_of, both, hour, limit_of, searched
from mdf.tasks.apps.interface import Fitted, Past, Scores

CHOICES = {
    "session_gap": (300, 60, 1200, 3600),  # seconds of idleness that end a session
    "context_weight": (0.3, 0.0, 0.7),
    "burst_weight": (0.3, 0.0, 0.7),
    "memory": (300, 50, 3000),
    "strength": (5, 20, 60),
}
BURST_MEMORY = 10
_RARE = 1e-3  # keeps a ratio of two tiny rates near 1


def fit(past: Past) -> Fitted:
    """A tuned threshold stands in for FALCON's cost-benefit learner, as logs hold no launch costs."""
    return searched(past, partial(scores, protocol=past.protocol), CHOICES)


def scores(
    log: Log,
    questions: Questions,
    protocol: str,
    session_gap: float,
    context_weight: float,
    burst_weight: float,
    memory: float,
    strength: float,
) -> Scores:
    """The chance of following the session's trigger, times the lifts of place, hour and a current burst."""
    if not len(log.apps):
        return best_of(log.apps, np.zeros((len(questions), 0)), None)
    apps, instants, history = np.unique(log.apps), Instants.of(log), ask(log, protocol)
    opens = np.append(True, np.diff(instants.times) > session_gap * 1000)
    triggers = Instants(instants.times[opens], instants.symbols[opens])

    def in_session(moments: np.ndarray) -> np.ndarray:
        return (instants.idle(moments) <= session_gap).astype(np.int64)

    counter = Counter(history, questions.moments, apps, memory)
    usual = Counter(history, questions.moments, apps, 10 * memory).rates([always], strength)
    followers = [in_session, both(in_session, triggers.latest), both(in_session, instants.latest)]
    place = counter.rates([lambda moments: moments[:, 3], lambda moments: moments[:, 2]], strength, usual)
    time = counter.rates([hour], strength, usual)
    burst = Counter(history, questions.moments, apps, BURST_MEMORY).rates([always], strength, usual)
    values = counter.rates(followers, strength, usual)
    for rate, weight in ((place, context_weight), (time, context_weight), (burst, burst_weight)):
        values *= ((rate + _RARE) / (usual + _RARE)) ** weight
    return best_of(apps, values, limit_of(protocol))
