"""The replay buffer of offline training: a bounded, even sample of everyone's transitions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdf.deepapp.log import Log
from mdf.deepapp.questions import epochs, within
from mdf.deepapp.rewards import Goal
from mdf.deepapp.settings import Settings
from mdf.deepapp.state import states
from mdf.features.app_history import AppHistory

BLOCK = 4096
SAMPLE = 20_000


class Transitions(NamedTuple):
    """States and what was used next. That gives every action's reward, so no action is stored."""

    rows: np.ndarray
    moment: np.ndarray
    allowed: np.ndarray
    used: np.ndarray
    size: np.ndarray  # how many apps were used, candidates or not
    weight: np.ndarray  # 0 for a state that is kept only because it follows another
    is_held_out: np.ndarray


@dataclass(frozen=True, eq=False)
class Buffer:
    """With a discount, each transition is followed by its next state."""

    stored: Transitions

    def __len__(self) -> int:
        return int(np.count_nonzero(self.stored.weight))

    def draw(self, shape: tuple[int, int], random: np.random.Generator, *, held_out: bool) -> np.ndarray:
        """Random positions, among the validation days too if `held_out`."""
        is_drawn = self.stored.weight > 0
        earlier = is_drawn & ~self.stored.is_held_out
        return random.choice(np.flatnonzero(is_drawn if held_out or not earlier.any() else earlier), shape)

    def at(self, positions: np.ndarray) -> Transitions:
        return Transitions(*(column.take(positions, axis=0, mode="clip") for column in self.stored))

    @property
    def sample(self) -> Transitions:
        """Evenly spaced transitions, enough for a mean or a covariance."""
        return self.at(np.arange(0, len(self.stored.size), len(self.stored.size) // SAMPLE + 1))

    def scaling(self, settings: Settings) -> list[np.ndarray]:
        """The mean and the inverse spread of the rows' columns, then of the moment's.

        A column that never varies teaches nothing, so it is switched off. The paper's state is left as it is.
        """
        sample = self.sample
        rows = (
            sample.rows[sample.allowed] if settings.is_shared and sample.allowed.any() else sample.rows[:, 0]
        )
        scaling = []
        for values in (rows, sample.moment):
            mean, spread = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
            if settings.is_shared:
                scaling += [mean, (spread > 0) / np.maximum(spread, 0.05)]
            else:
                scaling += [np.zeros_like(mean), np.ones_like(mean)]
        return [column.astype(np.float32) for column in scaling]


def fill(
    logs: Sequence[Log], held_out_from: Sequence[int], settings: Settings, goal: Goal, seed: int
) -> Buffer | None:
    """Sample about `settings.buffer` transitions at most, or give None if the logs hold none."""
    random, asked = np.random.default_rng(seed), [epochs(log, goal.protocol) for log in logs]
    chances = []
    for log, (moments, _) in zip(logs, asked, strict=True):
        first, end = log.uses[:, 0].searchsorted([moments[:, 0], moments[:, 0] + goal.window])
        chances.append(np.where(end > first, 1, settings.idle_share))
    kept = min(1, settings.buffer / max(sum(chance.sum() for chance in chances), 1))

    chosen = []
    for (moments, current), chance in zip(asked, chances, strict=True):
        weight = ((random.random(len(chance)) < chance * kept) / chance).astype(np.float32)
        is_stored = weight > 0
        if settings.discount:
            weight[-1:] = 0
            is_stored[1:] |= weight[:-1] > 0
        chosen.append((moments[is_stored], current[is_stored], weight[is_stored]))
    weights = [weight for *_, weight in chosen]
    if not any(map(np.any, weights)):
        return None
    people = zip(logs, held_out_from, chosen, strict=True)
    pieces = (piece for log, cut, own in people for piece in _transitions(log, cut, *own, settings, goal))
    return Buffer(Transitions(*_stacked(pieces, sum(map(len, weights)))))


def _stacked(pieces: Iterable[Sequence[np.ndarray]], rows: int) -> list[np.ndarray]:
    """Each column of `pieces` end to end, `rows` in all. Only one piece at a time takes memory."""
    columns: list[np.ndarray] = []
    done = 0
    for piece in pieces:
        columns = columns or [np.empty((rows, *part.shape[1:]), part.dtype) for part in piece]
        for column, part in zip(columns, piece, strict=True):
            column[done : done + len(part)] = part
        done += len(piece[0])
    return columns


def _transitions(
    log: Log,
    held_out_from: int,
    moments: np.ndarray,
    current: np.ndarray,
    weight: np.ndarray,
    settings: Settings,
    goal: Goal,
) -> Iterator[Transitions]:
    blocks = AppHistory().replay_in_blocks(
        log.apps, log.uses, moments, BLOCK, limit=settings.candidates, horizon=goal.slot_minutes * 60
    )
    for start, described in zip(range(0, len(moments), BLOCK), blocks, strict=True):
        part = slice(start, start + BLOCK)
        answers = within(log, moments[part], current[part], goal.window)
        context = log.context(answers.moments).vector
        state = states(settings, goal.slot_minutes, described, answers.moments, context, answers.current)
        inputs = state.rows.astype(np.float16), state.moment.astype(np.float16), state.allowed
        outcome = answers.used(state.apps), answers.sizes.astype(np.float32)
        yield Transitions(*inputs, *outcome, weight[part], answers.moments[:, 0] >= held_out_from)
