"""Running counts of a participant's apps by context, which the counting baselines share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from mdf._utils.units import DAY_MS, HOUR_MS
from mdf.deepapp.log import Log
from mdf.deepapp.questions import NEXT_APP, Questions
from mdf.tasks.apps.interface import Cutoff, Fitted, Past, Scores
from mdf.tasks.apps.tuning import best_cutoff

LARGEST_SET = 15
_MIXER = np.int64(0x5851F42D4C957F2D)

Cue = Callable[[np.ndarray], np.ndarray]  # from moments to a whole number each, known before that moment


@dataclass(frozen=True, eq=False)
class Counter:
    """Counts, for each of `moments`, the answers to strictly earlier questions of `history`."""

    history: Questions
    moments: np.ndarray
    apps: np.ndarray  # ascending; a column for each
    memory: float = np.inf  # occasions of one context, after which a count has faded to 1/e

    def counts(self, cue: Cue) -> tuple[np.ndarray, np.ndarray]:
        """Under each moment's value of `cue`: how often each app was used, and on how many occasions."""
        earlier = self.history
        keys, asked_keys = (np.ascontiguousarray(cue(rows)) for rows in (earlier.moments, self.moments))
        counts = np.empty((len(asked_keys), len(self.apps)), np.float32)
        occasions = np.empty((len(asked_keys), 1), np.float32)
        _count(
            *(keys, earlier.moments[:, 0].copy(), np.argsort(keys, kind="stable")),
            *(asked_keys, self.moments[:, 0].copy(), np.argsort(asked_keys, kind="stable")),
            earlier.answer_rows.searchsorted(np.arange(len(earlier) + 1)),
            self.apps.searchsorted(earlier.answer_apps),
            float(np.exp(-1 / self.memory)),
            *(np.zeros(len(self.apps)), counts, occasions),
        )
        return counts, occasions

    def rates(self, cues: Sequence[Cue], strength: float, prior: Any = 0.0) -> np.ndarray:
        """Each app's chance under the last cue. A cue's rate counts as `strength` occasions of the next."""
        for cue in cues:
            counts, occasions = self.counts(cue)
            prior = (counts + strength * prior) / (occasions + strength)
        return prior


@njit(cache=True, error_model="numpy")
def _count(
    keys: np.ndarray,
    times: np.ndarray,
    order: np.ndarray,
    asked_keys: np.ndarray,
    asked_times: np.ndarray,
    asked_order: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    kept: float,
    running: np.ndarray,
    counts: np.ndarray,
    occasions: np.ndarray,
) -> None:
    # Later occasions weigh more, which fades the earlier ones without a pass over every app.
    total, weight, done = 0.0, 1.0, 0
    for place in range(len(asked_order)):
        row = asked_order[place]
        key = asked_keys[row]
        if place and key != asked_keys[asked_order[place - 1]]:
            total, weight = 0.0, 1.0
            for column in range(len(running)):
                running[column] = 0.0
        while done < len(order) and (keys[order[done]], times[order[done]]) < (key, asked_times[row]):
            earlier = order[done]
            done += 1
            if keys[earlier] == key:
                weight /= kept
                total += weight
                for answer in range(starts[earlier], starts[earlier + 1]):
                    running[columns[answer]] += weight
                if weight > 1e100:
                    for column in range(len(running)):
                        running[column] /= weight
                    total, weight = total / weight, 1.0
        for column in range(len(running)):
            counts[row, column] = running[column] / weight
        occasions[row, 0] = total / weight


def always(moments: np.ndarray) -> np.ndarray:
    return np.zeros(len(moments), np.int64)


def hour(moments: np.ndarray) -> np.ndarray:
    return moments[:, 1] % DAY_MS // HOUR_MS


def both(first: Cue, second: Cue) -> Cue:
    return lambda moments: scrambled(first(moments)) + second(moments)


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """Hashes whose sums tell sets of numbers apart."""
    mixed = (numbers + 2) * _MIXER
    return (mixed ^ (mixed >> 29)) * _MIXER


@dataclass(frozen=True, eq=False)
class Instants:
    """A log's distinct `times`. Apps that share one have no order, so they make one of the `symbols`."""

    times: np.ndarray
    symbols: np.ndarray

    @classmethod
    def of(cls, log: Log) -> "Instants":
        times, first = np.unique(log.uses[:, 0], return_index=True)
        return cls(times, np.add.reduceat(scrambled(log.apps), first))

    def latest(self, moments: np.ndarray, back: int = 0) -> np.ndarray:
        """The last symbol before each moment, or the one `back` before that; 0 if there is none."""
        return np.append(0, self.symbols)[np.maximum(self.times.searchsorted(moments[:, 0]) - back, 0)]

    def idle(self, moments: np.ndarray) -> np.ndarray:
        """Seconds since the last instant before each moment."""
        return (moments[:, 0] - np.append(0, self.times)[self.times.searchsorted(moments[:, 0])]) / 1000

    def idle_bin(self, moments: np.ndarray) -> np.ndarray:
        return np.log2(1 + np.minimum(self.idle(moments), 86_400) / 15).astype(np.int64)


def best_of(apps: np.ndarray, values: np.ndarray, limit: int | None) -> Scores:
    """The `limit` highest positive `values` of each row, whose columns are `apps`."""
    columns = np.argsort(-values, axis=1, kind="stable")[:, :limit]
    values = np.take_along_axis(values, columns, axis=1)
    return Scores(np.where(values > 0, apps[columns], -1), values)


def limit_of(protocol: str) -> int | None:
    return None if protocol == NEXT_APP else LARGEST_SET


def searched(
    past: Past,
    score: Callable[..., Scores],
    choices: Mapping[str, Sequence[Any]],
    judge: Callable[..., tuple[Cutoff, float]] = best_cutoff,
) -> Fitted:
    """Tune `score(log, questions, **settings)` on validation days: a setting at a time, from their firsts."""
    _, questions = past.validation()

    def tried(settings: dict[str, Any]) -> tuple[Cutoff, float, dict[str, Any]]:
        return *judge(past, map(partial(score, **settings), past.logs, questions), questions), settings

    best = tried({name: values[0] for name, values in choices.items()})
    for name, values in choices.items():
        trials = [tried(best[2] | {name: value}) for value in values[1:]]
        best = max([best, *trials], key=lambda trial: trial[1])
    cutoff, validation, settings = best
    details = {"settings": settings, **validated(past, validation)}
    return Fitted(partial(map, partial(score, **settings)), cutoff, details)


def validated(past: Past, score: float) -> dict[str, float]:
    return {"validation_mrr" if past.protocol == NEXT_APP else "validation_f1": score}
