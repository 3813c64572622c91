"""One whole live DeepAPP decision, against exhaustive DQN at 20 apps and one pass through the paper's actor.

A decision is `Agent.decide`: state, actor, discretiser and critic. The other two are given their state.
Weights are untrained, which changes no cost. Rounds alternate, and each figure is the median of the rounds'
means. Exits with 1 if a decision with its online update misses a target.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a decision has one core, and so has the pass that measures it

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

import numpy as np

from mdf.deepapp.agent import Agent
from mdf.deepapp.buffer import Scaling
from mdf.deepapp.settings import PAPER, Goal, Settings
from mdf.deepapp.state import states
from mdf.deepapp.training import Networks, as_weights, build_networks
from mdf.features.app_history import AppHistory, moments
from mdf.features.context.encoder import EncodedContext
from mdf.tasks.apps.baselines.dqn import exhaustive_decision

APPS, HISTORY, CONTEXT = 20, 5000, 27  # uses before the first decision; places and POI shares
START, SLOT = 1_700_000_000_000, 300_000
ROUNDS = 9
FASTER_THAN_DQN, TIMES_THE_ACTOR = 50, 5


def untrained(settings: Settings) -> dict[str, np.ndarray]:
    asked = moments([START], [START])
    described = AppHistory().replay(np.empty(0, np.int64), asked[:0], asked, limit=settings.candidates)
    state = states(settings, 5, described, asked, np.zeros((1, CONTEXT), np.float16), np.array([-1]))
    widths = state.rows.shape[-1], state.moment.shape[-1]
    unscaled = Scaling(*(fill(width, np.float32) for width in widths for fill in (np.zeros, np.ones)))
    models = build_networks(settings, state.rows.shape[1:], state.moment.shape[1])
    weights = as_weights(models, Networks(*(model.get_weights() for model in models)), unscaled)
    if settings.is_shared:
        for model in models:
            size = len(weights[f"{model.name}.head.kernel"]) + 1
            weights[f"{model.name}.preconditioner"] = np.eye(size, dtype=np.float32)
    return weights


def live(settings: Settings) -> Callable[[], float]:
    """The seconds of one more decision, for someone who opens an app in every slot."""
    agent, random = Agent(untrained(settings), settings, Goal(), CONTEXT), np.random.default_rng(0)
    context = EncodedContext(np.zeros(3, np.int64), random.random(CONTEXT).astype(np.float16))
    times = iter(range(START, 2 * START, SLOT))

    def use() -> int:
        at = next(times)
        agent.observe("p", f"app{random.integers(APPS)}", at, at, context)
        return at + SLOT // 2

    def decide() -> float:
        at = use()
        return timed(lambda: agent.decide("p", at, at, context))()

    for _ in range(HISTORY):
        use()
    return decide


def actor_pass() -> Callable[[], object]:
    weights = {name.removeprefix("actor."): array for name, array in untrained(PAPER).items()}
    first = np.vstack([weights["from_rows.kernel"], weights["from_moment.kernel"]])
    state = np.random.default_rng(0).random(len(first), np.float32)

    def run() -> object:
        hidden = np.maximum(state @ first + weights["from_moment.bias"], 0)
        hidden = np.maximum(hidden @ weights["second.kernel"] + weights["second.bias"], 0)
        return np.tanh(hidden @ weights["head.kernel"] + weights["head.bias"])

    return run


def timed(call: Callable[[], object]) -> Callable[[], float]:
    def seconds() -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    return seconds


def main() -> None:
    decision = "Decision and online update"
    actor, dqn = "The paper's actor, in numpy", f"Exhaustive DQN, {APPS} apps"
    calls = {
        "Decision": (live(replace(Settings(), online=False)), 500),
        decision: (live(Settings()), 500),
        "Decision of deepapp-paper": (live(replace(PAPER, online=False)), 100),
        actor: (timed(actor_pass()), 500),
        dqn: (timed(exhaustive_decision(APPS)), 5),
    }
    rounds = [
        {name: sum(call() for _ in range(count)) / count for name, (call, count) in calls.items()}
        for _ in range(1 + ROUNDS)
    ][1:]  # the first compiles
    seconds = {name: median(each[name] for each in rounds) for name in calls}
    print(f"{'':28} {'ms':>8} {'DQN / this':>11} {'this / actor':>13}")
    for name, own in seconds.items():
        print(f"{name:28} {own * 1000:8.3f} {seconds[dqn] / own:11.1f} {own / seconds[actor]:13.2f}")
    own = seconds[decision]
    is_met = seconds[dqn] >= FASTER_THAN_DQN * own and own <= TIMES_THE_ACTOR * seconds[actor]
    targets = f"at least {FASTER_THAN_DQN} times faster than DQN, and at most {TIMES_THE_ACTOR} passes"
    print(f"Targets for a decision and its update, {targets}: {'met' if is_met else 'MISSED'}.")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
