"""DeepAPP as a model of the apps task."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from mdf._utils.errors import MdfError
from mdf._utils.options import parse_options
from mdf._utils.units import DAY_MS
from mdf.deepapp.agent import Agent
from mdf.deepapp.buffer import fill
from mdf.deepapp.log import Log
from mdf.deepapp.offline import Weights, train
from mdf.deepapp.questions import NEXT_APP, Questions
from mdf.deepapp.replay import replay
from mdf.deepapp.rewards import Goal
from mdf.deepapp.settings import PRESETS, Settings
from mdf.features.app_history_state import NEVER
from mdf.tasks.apps.interface import FITTING_SHARE, Fitted, Past, Scores
from mdf.tasks.apps.options import ModelOptions
from mdf.tasks.apps.tuning import best_cutoff

MOST_CALIBRATING = 100  # participants, who are plenty for choosing one number


def settings_of(preset: str, options: ModelOptions) -> Settings:
    given: dict[str, object] = {"steps": options.steps, "passes": 0} if options.steps else {}
    for entry in options.agent:
        name, equals, value = entry.partition("=")
        if not equals:
            raise MdfError(f"The option agent takes NAME=VALUE, such as agent=critic=false, not {entry!r}.")
        given[name.strip()] = value.strip()
    return parse_options("agent option", Settings, asdict(PRESETS[preset]) | given)


def trained(past: Past, settings: Settings, checkpoints: Path | None = None) -> Agent | None:
    """A general agent that has met nobody yet, or None if the past asks nothing of it."""
    goal = Goal(past.protocol, past.options.slot_minutes)
    cuts = [log.start_of_rest(FITTING_SHARE) for log in past.logs]
    if (buffer := fill(past.logs, cuts, settings, goal, past.seed)) is None:
        return None

    def agent_of(weights: Weights, goal: Goal) -> Agent:
        return Agent(weights, settings, goal, len(past.senses.inputs), past.seed)

    def calibrate(weights: Weights, goal: Goal) -> float:
        drawn = np.random.default_rng(past.seed).permutation(len(past.logs)) < MOST_CALIBRATING
        some = replace(past, logs=list(compress(past.logs, drawn)))
        _, questions = some.validation()
        scores = answers(agent_of(weights, goal), past.apps, some.logs, questions, ranked=True)
        if goal.assumes_use:
            scores = (Scores(apps, _shares_of_best(apps, values)) for apps, values in scores)
        cutoff, f1 = best_cutoff(past, scores, questions, ratios=[0])
        # With true chances, pooled F1 peaks at a threshold of half that peak. This is steadier than a search.
        return float(np.clip(cutoff.threshold if goal.assumes_use else f1 / 2, 0.01, 0.99))

    has_threshold = settings.gives_chances and past.protocol != NEXT_APP
    return agent_of(
        *train(buffer, settings, goal, past.seed, calibrate if has_threshold else None, checkpoints)
    )


def answers(
    agent: Agent,
    names: list[str],
    logs: Sequence[Log],
    questions: Sequence[Questions],
    *,
    ranked: bool = False,
) -> Iterator[Scores]:
    """The agent's sets, as scores of 1 and 0, or else its `ranked` candidates."""
    starts = [_start(log, asked, agent.settings) for log, asked in zip(logs, questions, strict=True)]
    for made, asked in zip(replay(agent, logs, names, starts), questions, strict=True):
        rows = made.times.searchsorted(asked.moments[:, 0])
        is_ranked = ranked or agent.goal.protocol == NEXT_APP
        yield Scores(made.apps[rows], (made.scores if is_ranked else made.named)[rows].astype(np.float32))


def _shares_of_best(apps: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values / values.max(axis=1, keepdims=True, where=apps >= 0, initial=1e-30)


def _start(log: Log, questions: Questions, settings: Settings) -> int:
    """The first question, or the start of the rehearsal on the active days before it."""
    if not len(questions):
        return -NEVER
    first, earlier = questions.moments[0], log.slots[log.slots[:, 0] <= questions.moments[0, 0]]
    if not (settings.online and settings.rehearsal_days):
        return int(first[0])
    day = earlier[:, 1] // DAY_MS
    return int(earlier[np.argmax(day >= np.unique(day)[-settings.rehearsal_days - 1 :][0]), 0])


def _fit(preset: str, past: Past) -> Fitted:
    settings = settings_of(preset, past.options)
    if not settings.general:
        return Fitted(partial(map, _alone(past, settings)))
    if (agent := trained(past, settings)) is None:
        raise MdfError(f"The training days leave {past.protocol} nothing to learn from. Add app uses.")
    return Fitted(partial(answers, agent, past.apps), details={"threshold": agent.goal.threshold})


def _alone(past: Past, settings: Settings) -> Callable[[Log, Questions], Scores]:
    """Each person's agent is trained on their own days. With none of those, nothing is named."""

    def answer(log: Log, questions: Questions) -> Scores:
        own = replace(past, logs=[theirs for theirs in past.logs if theirs.participant == log.participant])
        if agent := trained(own, settings):
            return next(answers(agent, past.apps, [log], [questions]))
        return Scores(np.empty((len(questions), 0), np.int64), np.empty((len(questions), 0)))

    return answer


default, paper = partial(_fit, "deepapp"), partial(_fit, "deepapp-paper")
