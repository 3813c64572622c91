"""Asking a user's recommender moment by moment, so that it is never handed what it is about to predict."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from mdf._utils.batching import BATCH_CELLS, rows_within
from mdf._utils.errors import MdfError
from mdf.models.estimator import Estimator
from mdf.tasks.apps.revealed_rows import RevealedRows
from mdf.tasks.metrics import mean_ranks
from mdf.tasks.pcars.data.inputs import SITUATION, Queries, Samples, TrainingSet, Uses, checked_scores
from mdf.tasks.task import ModelFactory

_USE_ARRAYS = ("participant", "app", *SITUATION)


def in_time_order(make_model: ModelFactory) -> ModelFactory:
    def make() -> Any:
        model = make_model()
        if hasattr(model, "score_samples"):
            return ShuffledSamples(model)
        # An estimator is handed no uses, only the features that mdf's own code has worked out.
        return model if isinstance(getattr(model, "estimator", None), Estimator) else UseByUse(model)

    return make


class UseByUse:
    """Calls a model's `predict` once for each participant and time, in order of time over everyone.

    The rows of one instant, and all those of a table with no times, are stored in the order of their apps. So
    the model is asked about each distinct situation once, in an order that only the situations decide.
    """

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def details(self) -> dict[str, Any]:
        return getattr(self._model, "details", {})

    def fit(self, data: TrainingSet) -> Self:
        """The model is told only of the context values that training has."""
        rows = data.samples.rows if data.samples else data.uses
        self._seed, self._trained_values = data.seed, np.unique(rows.context[rows.context >= 0])
        known = replace(
            data,
            uses=_with_values(data.uses, self._trained_values),
            samples=data.samples and Samples(_with_values(rows, self._trained_values), data.samples.is_use),
            value_names=[data.value_names[value] for value in self._trained_values],
        )
        fitted = self._model.fit(deepcopy(known))
        self._model = self._model if fitted is None else fitted
        return self

    def ranks(self, uses: Uses, asked: np.ndarray, apps: np.ndarray) -> np.ndarray:
        """For each of the rows `asked`, where the model ranks that row's entry of `apps` among all apps."""
        rows = uses[asked]
        columns = [rows.time, rows.participant, rows.context, rows.whereabouts, rows.readings.view(np.int32)]
        _, firsts, situation = np.unique(
            np.column_stack(columns), return_index=True, return_inverse=True, axis=0
        )
        by_situation = np.argsort(situation, kind="stable")
        starts = situation[by_situation].searchsorted(np.arange(len(firsts) + 1)).tolist()
        ranks = np.empty(len(asked))
        for first, end, queries in self._calls(uses, asked[firsts]):
            scores = checked_scores(self._model, queries)
            if not np.isfinite(scores).all():
                raise _not_finite(self._model, "predict")
            answered = by_situation[starts[first] : starts[end]]
            if scores.size == uses.app_count:
                scores = scores.reshape(-1)
                ranks[answered] = mean_ranks(scores, scores[apps[answered]])
            else:
                scores = scores[situation[answered] - first]
                ranks[answered] = mean_ranks(scores, scores[np.arange(len(answered)), apps[answered]])
        return ranks

    def _calls(self, uses: Uses, asked: np.ndarray) -> Iterator[tuple[int, int, Queries]]:
        """The queries of the rows `asked`, which are in order of time, and the range of those in each."""
        uses, new_value_times = self._with_new_values(uses)
        rows, category = uses[asked], uses.category.copy()
        value_counts = (len(self._trained_values) + new_value_times.searchsorted(rows.time, "right")).tolist()
        histories = {}
        for participant in np.unique(rows.participant).tolist():
            own = uses[slice(*uses.participant.searchsorted([participant, participant + 1]))]
            histories[participant] = own.time, [RevealedRows(getattr(own, name)) for name in _USE_ARRAYS]

        is_first = np.arange(len(rows)) % rows_within(BATCH_CELLS, uses.app_count) == 0
        is_first[1:] |= (np.diff(rows.time) != 0) | (np.diff(rows.participant) != 0)
        for first, end in pairwise([*np.flatnonzero(is_first).tolist(), len(rows)]):
            participant = int(rows.participant[first])
            times, arrays = histories[participant]
            earlier = int(times.searchsorted(rows.time[first]))
            revealed = {name: array.first(earlier) for name, array in zip(_USE_ARRAYS, arrays, strict=True)}
            history = Uses(**revealed, category=category, value_count=value_counts[first], timed=uses.timed)
            situation = {name: getattr(rows, name)[first:end].copy() for name in SITUATION}
            yield first, end, Queries(participant, history, **situation)

    def _with_new_values(self, uses: Uses) -> tuple[Uses, np.ndarray]:
        """Number the context values that training lacked after the others, as they come, and say when."""
        first_times = np.full(uses.value_count + 1, np.iinfo(np.int64).max)  # the last takes the unknown, -1
        np.minimum.at(first_times, uses.context, uses.time[:, None])
        new = np.setdiff1d(np.arange(uses.value_count), self._trained_values)
        new = new[np.argsort(first_times[new], kind="stable")]
        return _with_values(uses, np.append(self._trained_values, new)), first_times[new]


class ShuffledSamples(UseByUse):
    """For a model that scores the samples of the protocol `paper` directly, all in one call.

    A negative sample is stored after the use whose time it took, so both its place and its time would tell.
    """

    def score_samples(self, samples: Uses) -> np.ndarray:
        no_times = np.zeros_like(samples.time)
        samples, _ = self._with_new_values(replace(samples, time=no_times, local_time=no_times))
        order = np.lexsort([np.random.default_rng(self._seed).random(len(samples)), samples.participant])
        scores = np.asarray(self._model.score_samples(deepcopy(samples[order])))
        if scores.shape != order.shape or scores.dtype.kind not in "biuf":
            raise MdfError(
                f"{type(self._model).__name__}.score_samples returned {scores.dtype} in the shape "
                f"{scores.shape}. Return a number for each sample, which is {order.shape} here."
            )
        if not np.isfinite(scores).all():
            raise _not_finite(self._model, "score_samples")
        return scores[np.argsort(order)]


def _with_values(uses: Uses, values: np.ndarray) -> Uses:
    """The uses with each context value numbered by its position among `values`."""
    position = np.full(uses.value_count + 1, -1, uses.context.dtype)
    position[values] = np.arange(len(values))
    return replace(uses, context=position[uses.context], value_count=len(values))


def _not_finite(model: Any, method: str) -> MdfError:
    return MdfError(f"{type(model).__name__}.{method} returned NaN or infinity. Give finite numbers.")
