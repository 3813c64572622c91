"""Running anyone's model of events so that it is never handed a later event, and checking its answers."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from mdf._utils.errors import MdfError
from mdf.tasks.links.events.types import EventQueries, Events, EventTrainingSet, joined, moments


def checked_scores(model: Any, queries: EventQueries) -> np.ndarray:
    """The model's answer, if that is one finite number for each pair."""
    answer, name = model.predict(queries), type(model).__name__
    try:
        scores = np.asarray(answer).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise MdfError(f"A links model gives numbers, and {name} gave a {type(answer).__name__}.") from None
    if scores.shape != (len(queries),):
        raise MdfError(
            f"A links model gives one score for each of the {len(queries):,} pairs, and "
            f"{name} gave an array of shape {scores.shape}."
        )
    if not np.isfinite(scores).all():
        raise MdfError(f"{name} gave a score that is NaN or infinite. A links model gives finite numbers.")
    return scores


class MomentByMoment:
    """Asks a model about one moment at a time, and hands it only the events before that moment.

    People get new numbers as the model first hears of them, so a number tells nothing of who is yet to come.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._numbers = np.empty(0, np.int32)  # by the log's own numbers, with -1 for people not yet named
        self._named = 0
        self._random = np.random.default_rng(0)

    def fit(self, training: EventTrainingSet) -> Self:
        events, validation = self._renumbered(training.events), self._renumbered(training.validation)
        self._model = self._model.fit(replace(training, events=events, validation=validation)) or self._model
        return self

    def predict(self, queries: EventQueries) -> np.ndarray:
        scores, past = np.empty(len(queries)), _GrowingLog()
        for rows in moments(queries.pairs.time):
            earlier = int(queries.history.time.searchsorted(queries.pairs.time[rows.start]))
            past.extend(self._renumbered(queries.history[past.length : earlier]))
            pairs = self._renumbered(queries.pairs[rows])
            order = np.argsort(pairs.pair)  # the order of the codes could tell who is new
            scores[rows.start + order] = checked_scores(self._model, EventQueries(pairs[order], past.events))
        return scores

    def _renumbered(self, events: Events) -> Events:
        """A copy of the events, under the numbers that the model knows."""
        people = np.concatenate([events.source, events.destination])
        if (lacking := people.max(initial=-1) + 1 - len(self._numbers)) > 0:
            self._numbers = np.pad(self._numbers, (0, lacking), constant_values=-1)
        if len(new := people[self._numbers[people] < 0]):
            new = self._random.permutation(np.unique(new))
            self._numbers[new] = self._named + np.arange(len(new))
            self._named += len(new)
        return Events(self._numbers[events.source], self._numbers[events.destination], events.time.copy())


class _GrowingLog:
    """Events that are appended without copying the earlier ones each time. The spare room holds zeros."""

    def __init__(self) -> None:
        self.length, self._room = 0, _zeros(0)

    def extend(self, new: Events) -> None:
        rows = slice(self.length, self.length + len(new))
        if rows.stop > len(self._room):
            self._room = joined([self._room, _zeros(rows.stop)])
        room = self._room
        room.source[rows], room.destination[rows], room.time[rows] = new.source, new.destination, new.time
        self.length = rows.stop

    @property
    def events(self) -> Events:
        """The events so far, as arrays that cannot be written to."""
        view = self._room[: self.length]
        for column in (view.source, view.destination, view.time):
            column.flags.writeable = False
        return view


def _zeros(length: int) -> Events:
    return Events(np.zeros(length, np.int32), np.zeros(length, np.int32), np.zeros(length, np.int64))
