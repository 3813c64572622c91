"""The shared app-history features as inputs of the learned baselines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdf.deepapp.log import Log
from mdf.deepapp.questions import ACTIVE_SLOTS, Questions, ask
from mdf.features.app_history import AppHistory
from mdf.tasks.apps.interface import FITTING_SHARE, Past, Scores

BLOCK = 2048
IDLE_WEIGHT = 4  # idle slots are many and alike, so one in this many is drawn


class States(NamedTuple):
    """A row per question."""

    apps: np.ndarray  # the likeliest apps so far, padded with -1
    features: np.ndarray  # of each of them
    moment: np.ndarray  # of the history as a whole, then the sensed context
    recent: np.ndarray  # per earlier active slot, oldest first: which of `apps` it held, then its log age

    def take(self, rows: np.ndarray) -> "States":
        return States(*(part[rows] for part in self))


class Sample(NamedTuple):
    """Training questions. The two masks overlap only where there are too few days to hold any out."""

    states: States
    used: np.ndarray  # whether each candidate was in the answer
    sizes: np.ndarray  # of the answers
    weights: np.ndarray
    fitting: np.ndarray
    validating: np.ndarray


@dataclass(frozen=True)
class Describer:
    candidates: int
    horizon: float  # a slot, in seconds
    steps: int = 0  # of `States.recent`

    def blocks(self, log: Log, moments: np.ndarray, block: int = BLOCK) -> Iterator[States]:
        described = AppHistory().replay_in_blocks(
            log.apps, log.uses, moments, block, limit=self.candidates, horizon=self.horizon
        )
        active = ask(log, ACTIVE_SLOTS)
        for number, (apps, features, moment) in enumerate(described):
            asked = moments[number * block :][:block]
            moment = np.hstack([moment, log.context(asked).vector])
            yield States(apps, features, moment, self._recent(log, active, asked, apps))

    def scores(self, predict: Callable[[States], np.ndarray], log: Log, questions: Questions) -> Scores:
        return self.joined([Scores(s.apps, predict(s)) for s in self.blocks(log, questions.moments)])

    def joined(self, parts: list[Scores]) -> Scores:
        empty = Scores(np.empty((0, self.candidates), np.int64), np.empty((0, self.candidates), np.float32))
        return Scores(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def sample(self, past: Past, size: int) -> Sample | None:
        """About `size` of the training questions. None if none of them has an app to choose from."""
        examples, random, parts = list(past.examples()), np.random.default_rng(past.seed), []
        weights = [np.where(asked.sizes > 0, 1, IDLE_WEIGHT).astype(np.float32) for _, asked in examples]
        rate = size / max(sum(float((1 / weight).sum()) for weight in weights), 1)
        for (log, asked), weight in zip(examples, weights, strict=True):
            chance, times = np.minimum(rate / weight, 1), asked.moments[:, 0]
            rows = np.flatnonzero((random.random(len(asked)) < chance) & (times > log.uses[0, 0]))
            is_late = times >= log.start_of_rest(FITTING_SHARE)
            for number, states in enumerate(self.blocks(log, asked.moments[rows])):
                at = rows[number * BLOCK :][:BLOCK]
                used = asked.used(states.apps, at)
                parts.append((*states, used, asked.sizes[at], 1 / chance[at], is_late[at]))
        if not parts:
            return None
        *columns, used, sizes, weight, is_late = map(np.concatenate, zip(*parts, strict=True))
        masks = (mask if mask.any() else ~mask for mask in (~is_late, is_late))
        return Sample(States(*columns), used, sizes, weight / weight.mean(), *masks)

    def _recent(self, log: Log, active: Questions, moments: np.ndarray, apps: np.ndarray) -> np.ndarray:
        recent = np.zeros((len(moments), self.steps, self.candidates + 1), np.float32)
        # A slot that is still running is left out: its later uses are not known yet.
        running = log.slots[log.slots[:, 0].searchsorted(moments[:, 0], "right") - 1, 0]
        ended = active.moments[:, 0].searchsorted(running)
        for step in range(self.steps):
            slot = ended - self.steps + step
            known = slot >= 0
            recent[known, step, :-1] = active.used(apps[known], slot[known])
            age = (moments[known, 0] - active.moments[slot[known], 0]) / 1000
            recent[known, step, -1] = np.log1p(age / self.horizon) / 3
        return recent
