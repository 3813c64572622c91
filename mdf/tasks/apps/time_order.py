"""Asking a user's model moment by moment, so that it is never handed what it is about to predict."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, Self

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.features.app_log import AppLog, times_of
from mdf.models.estimator import Estimator
from mdf.tasks.apps.queries import AppScores, ParticipantQueries, Queries, TrainingSet
from mdf.tasks.apps.revealed_rows import RevealedRows
from mdf.tasks.task import ModelFactory

_LOG_ARRAYS = ("apps", "uses", "slots", "closes", "changes", "vectors")


def in_time_order(make_model: ModelFactory) -> ModelFactory:
    def make() -> Any:
        model = make_model()
        # An estimator is handed no log, only the features that mdf's own code has worked out.
        wraps_estimator = isinstance(getattr(model, "estimator", None), Estimator)
        return model if wraps_estimator else MomentByMoment(model)

    return make


class MomentByMoment:
    """Calls a model's `predict` once for each time, with the participants who have a query then.

    The study's list of apps would tell which are still to come, and in what order. So the model gets numbers
    of its own: first for the training apps, and then for each other app once a log that it is handed has it.
    """

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def details(self) -> dict[str, Any]:
        return getattr(self._model, "details", {})

    def fit(self, data: TrainingSet) -> Self:
        first_uses = [(log.apps, np.zeros_like(log.apps), times_of(log.uses)) for log in data.logs]
        self._trained_apps, _ = _in_order_shown(first_uses, data.apps)
        number = _inverse(self._trained_apps, len(data.apps))
        # The copies are no longer views of the whole logs.
        logs = [deepcopy(replace(log, apps=number[log.apps])) for log in data.logs]
        names = [data.apps[app] for app in self._trained_apps]
        fitted = self._model.fit(replace(data, logs=logs, apps=names))
        self._model = self._model if fitted is None else fitted
        return self

    def predict(self, queries: Queries) -> Iterator[AppScores]:
        apps, shown_at = self._apps_in_order(queries)
        number, all_names = _inverse(apps, len(queries.apps)), [queries.apps[app] for app in apps]
        replays = [_Replay(asked, number) for asked in queries.participants]
        turns = sorted(
            (time, row) for row, asked in enumerate(queries.participants) for time in asked.times.tolist()
        )
        names, known = all_names[: len(self._trained_apps)], len(self._trained_apps)
        for time, theirs in groupby(turns, itemgetter(0)):
            if known < len(apps) and shown_at[known] <= time:
                known = int(shown_at.searchsorted(time, "right"))
                names = all_names[:known]
            due = [replays[row] for _, row in theirs]
            answers = self._answers(Queries([each.next_query() for each in due], queries.protocol, names))
            for replay, answer in zip(due, answers, strict=True):
                replay.keep(answer, known)
        return (replay.scores(apps) for replay in replays)

    def _answers(self, queries: Queries) -> list[Any]:
        count = len(queries.participants)
        given = self._model.predict(queries)
        if isinstance(given, AppScores) or not np.iterable(given):
            raise MdfError(
                f"{type(self._model).__name__}.predict returned one {type(given).__name__}. Return or yield "
                "an AppScores for each of queries.participants."
            )
        # Each is copied as it comes, since a generator may fill the same arrays again.
        answers = [_as_arrays(answer) for answer in islice(given, count + 1)]
        if len(answers) != count:
            raise MdfError(
                f"{type(self._model).__name__}.predict gave too {'few' if len(answers) < count else 'many'} "
                f"answers. Give one AppScores for each of queries.participants, of which there are {count}."
            )
        return answers

    def _apps_in_order(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The study's number of each of the model's apps, and the time of the first query to show it."""
        uses = []
        for asked in queries.participants:
            times = times_of(asked.log.uses)
            next_query = asked.times.searchsorted(times, "right")
            is_new = (next_query < len(asked)) & ~np.isin(asked.log.apps, self._trained_apps)
            uses.append((asked.log.apps[is_new], asked.times[next_query[is_new]], times[is_new]))
        apps, shown_at = _in_order_shown(uses, queries.apps)
        from_the_start = np.full(len(self._trained_apps), np.iinfo(np.int64).min)
        return np.append(self._trained_apps, apps), np.append(from_the_start, shown_at)


class _Replay:
    """One participant's queries, one at a time, and the answers that they got."""

    def __init__(self, asked: ParticipantQueries, number: np.ndarray) -> None:
        log, times = replace(asked.log, apps=number[asked.log.apps]), asked.times
        self._asked, self._current = asked, np.where(asked.current < 0, -1, number[asked.current])
        self._arrays = [RevealedRows(getattr(log, name)) for name in _LOG_ARRAYS]
        # For each query, the length of each of those arrays in `log.known_at` its time.
        uses, closes = (times_of(rows).searchsorted(times) for rows in (log.uses, log.closes))
        slots, changes = (
            starts.searchsorted(times, "right") for starts in (times_of(log.slots), log.changes)
        )
        self._lengths = np.column_stack([uses, uses, slots, closes, changes, changes])
        self._answers: list[AppScores] = []
        self._known_apps: list[int] = []

    def next_query(self) -> ParticipantQueries:
        asked, row = self._asked, len(self._answers)
        arrays = map(RevealedRows.first, self._arrays, self._lengths[row].tolist())
        log = AppLog(asked.log.participant, *arrays)
        moment, current = asked.moments[row : row + 1].copy(), self._current[row : row + 1].copy()
        return ParticipantQueries(log, moment, current, asked.first_time)

    def keep(self, answer: AppScores, known_apps: int) -> None:
        self._answers.append(answer)
        self._known_apps.append(known_apps)

    def scores(self, study_numbers: np.ndarray) -> AppScores:
        """All the answers in one padded array, with the study's numbers of the apps."""
        sizes = np.array([len(answer.apps) for answer in self._answers], np.int64)
        is_filled = np.arange(sizes.max(initial=0)) < sizes[:, None]
        padded = AppScores(np.full(is_filled.shape, -1), np.zeros(is_filled.shape))
        if not is_filled.size:
            return padded
        apps, values = map(np.concatenate, zip(*self._answers, strict=True))
        whose = f"The model's answers for {self._asked.log.participant}"
        if ((apps < 0) | (apps >= np.repeat(self._known_apps, sizes))).any():
            raise MdfError(f"{whose} hold an unknown app. Give positions in that call's queries.apps, or -1.")
        if not np.isfinite(values).all():
            raise MdfError(f"{whose} hold a score that is NaN or infinite. Give a number for each app.")
        padded.apps[is_filled], padded.values[is_filled] = study_numbers[apps], values
        return padded


def _as_arrays(answer: Any) -> AppScores:
    """A copy of the one row of a participant's answer, without its padding."""
    try:
        apps, values = map(np.asarray, answer)
    except (TypeError, ValueError):
        raise MdfError(
            f"The model answered with a {type(answer).__name__} that is no pair of arrays. Give an "
            "AppScores(apps, values) for each participant."
        ) from None
    if apps.ndim != 2 or len(apps) != 1 or values.shape != apps.shape:
        raise MdfError(
            f"The model's answers have the shapes {apps.shape} and {values.shape}. Give two arrays of one "
            "shape, with a row for each query, of which there is 1."
        )
    if apps.size and (apps.dtype.kind not in "iu" or values.dtype.kind not in "biuf"):
        raise MdfError(
            f"The model's answers have the types {apps.dtype} and {values.dtype}. Give the apps as integers, "
            "and their values as numbers."
        )
    is_named = apps != -1
    return AppScores(apps[is_named].astype(np.int64), values[is_named].astype(np.float64))


def _in_order_shown(
    uses: list[tuple[np.ndarray, np.ndarray, np.ndarray]], names: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct apps of some uses, and when each is first shown. Ties go by time of use, and then name.

    For each participant, `uses` holds the apps, when the model is shown those uses, and when they happened.
    """
    apps, shown, times = map(np.concatenate, zip(*uses, strict=True))
    rows = pl.DataFrame({"shown": shown, "time": times, "name": pl.Series(names).gather(apps), "app": apps})
    firsts = rows.sort(pl.all()).unique("app", keep="first", maintain_order=True)
    return firsts["app"].to_numpy(), firsts["shown"].to_numpy()


def _inverse(apps: np.ndarray, app_count: int) -> np.ndarray:
    """Each of the study's apps' position among `apps`, or -1."""
    positions = np.full(app_count, -1)
    positions[apps] = np.arange(len(apps))
    return positions
