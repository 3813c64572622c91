"""What a model of the apps task is: a function `fit(past: Past) -> Fitted`.

Each protocol is a run of its own. `fit` sees everyone's training days, and nothing later. The harness then
calls `Fitted.replay` once, with the whole logs and the moments to predict at. The logs hold the future, so
that a replay can work on arrays and learn as it goes: an answer must rest on uses strictly before it.

A model that scores each person apart, with a threshold chosen on validation days, is:

    def fit(past):
        def learn(past):
            ...  # `past.examples()` gives each log with its questions and their answers
            return partial(map, lambda log, questions: Scores(apps, values))
        return tuned(learn, past)
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mdf.deepapp.context import Senses
from mdf.deepapp.log import Log
from mdf.deepapp.questions import Questions, ask
from mdf.tasks.apps.options import ModelOptions

FITTING_SHARE = 0.75  # of each participant's training days; the rest validate


class Scores(NamedTuple):
    """One participant's candidates: a row per question, in any order, each app at most once in a row."""

    apps: np.ndarray  # padded with -1
    values: np.ndarray  # higher is likelier, such as probabilities; ignored in the padding


# Takes the logs, and each one's questions. It reads their `moments` and `current`; the answer to a question
# may be learnt from only once its slot is over. One `Scores` per log, in order.
Replay = Callable[[Sequence[Log], Sequence[Questions]], Iterable[Scores]]


@dataclass(frozen=True)
class Cutoff:
    """Which candidates are named for a slot. The default names every one with a positive score."""

    threshold: float = 0.0  # a score must be above this
    ratio: float = 0.0  # if set, it must also reach this share of its row's best
    always_best: bool = False  # the best is named whatever its score, as suits `active-slots`

    def named(self, scores: Scores) -> np.ndarray:
        is_app = scores.apps >= 0
        values = np.where(is_app, scores.values, -np.inf)
        named = values > self.threshold
        if self.ratio:
            named &= values >= self.ratio * values.max(axis=1, keepdims=True, initial=0)
        if self.always_best and values.size:
            named[np.arange(len(values)), values.argmax(axis=1)] = True
        return named & is_app


@dataclass(frozen=True, eq=False)
class Fitted:
    replay: Replay
    cutoff: Cutoff = Cutoff()  # `next-app` ranks by score, and needs none
    details: dict[str, Any] = field(default_factory=dict)  # plain values for the JSON, such as settings


@dataclass(frozen=True, eq=False)
class Past:
    """The training days of everyone who has any. Someone met in the replay may have no log here."""

    logs: list[Log]
    protocol: str
    seed: int
    options: ModelOptions
    apps: list[str]  # names by number, for the whole study. Numbers are shared by all participants
    senses: Senses  # `senses.names` names the columns of `log.context(moments).vector`

    @property
    def slot_seconds(self) -> float:
        return self.options.slot_minutes * 60.0

    def examples(self) -> Iterator[tuple[Log, Questions]]:
        """Each log with the protocol's questions on all of it."""
        return ((log, ask(log, self.protocol)) for log in self.logs)

    def validation(self) -> tuple["Past", list[Questions]]:
        """The earlier days to fit on, and questions on the rest, for `replay(self.logs, questions)`."""
        starts = [log.start_of_rest(FITTING_SHARE) for log in self.logs]
        earlier = [log.before(start) for log, start in zip(self.logs, starts, strict=True)]
        questions = [ask(log, self.protocol, start) for log, start in zip(self.logs, starts, strict=True)]
        # With one training day each there is nothing to hold out, and the same days serve for both.
        return replace(self, logs=[log for log in earlier if len(log.apps)] or self.logs), questions
