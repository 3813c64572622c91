"""Serving the predictors that keep nothing between requests, such as context and P-CARS models."""

import asyncio
import json
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import polars as pl
from fastapi import HTTPException

from mdf import MdfError
from mdf.tasks import Predictions

from .following import FollowedStudy
from .messages import MOST_CELLS, Classify, Recognise, Recommend, Tables


class Caller(NamedTuple):
    code: str | None  # if the model or the `study` can know the person by it
    study: FollowedStudy | None


Function = Callable[[Any, Caller, Any], Predictions]  # of a predictor, a caller and a message
AT_ONCE = 2  # requests being computed
MOST_WAITING = 4  # of one participant's, so that nobody can fill the queue
_warned: ContextVar[list[str]] = ContextVar("warned")


class StatelessCalls:
    """Computes a few requests at once, in threads. With `knows_people`, codes call up homes and habits."""

    def __init__(self, predictor: Any, knows_people: bool, study: FollowedStudy | None = None) -> None:
        self._predictor, self._knows_people, self._study = predictor, knows_people, study
        self._turns, self._waiting = asyncio.Semaphore(AT_ONCE), list[str]()
        # From now on, a warning about a request's rows goes to the phone as a note, and not to the log.
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_: _warned.get([]).append(str(message))

    async def answer(self, function: Function, participant: str, asked: Any) -> dict[str, Any]:
        if self._waiting.count(participant) >= MOST_WAITING:
            raise HTTPException(429, f"Send up to {MOST_WAITING} requests at once.", {"Retry-After": "1"})
        self._waiting.append(participant)
        try:
            async with self._turns:
                caller = Caller(participant if self._knows_people else None, self._study)
                return await asyncio.to_thread(self._compute, function, caller, asked)
        finally:
            self._waiting.remove(participant)

    def _compute(self, function: Function, caller: Caller, asked: Any) -> dict[str, Any]:
        _warned.set([])
        try:
            found = function(self._predictor, caller, asked)
        except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            raise MdfError(f"The rows cannot be read ({cause}). Give each column its table's type.") from None
        return {
            "rows": json.loads(found.rows.drop("participant", strict=False).write_json()),
            "notes": [*_warned.get(), *found.notes],
        }


def _recognise(model: Any, caller: Caller, asked: Recognise) -> Predictions:
    code = caller.code or "\0"  # which no study has
    places = caller.study and caller.study.places_at(code, asked.time)
    return model.now(_readings(asked), asked.at, timezone=asked.timezone, participant=code, places=places)


def _classify(model: Any, _caller: Caller, asked: Classify) -> Predictions:
    return model.classify(_checked_rows(asked.rows), timezone=asked.timezone)


def _recommend(model: Any, caller: Caller, asked: Recommend) -> Predictions:
    options = asked.model_dump(include={"timezone", "context", "apps", "top"})
    places = caller.study.places_at(caller.code, asked.time) if caller.study and caller.code else None
    return model.recommend(_readings(asked), asked.at, participant=caller.code, places=places, **options)


# For each name that a task may list in its `live_calls`: the path, and the function that makes the call.
ROUTES: dict[str, tuple[str, Function]] = {
    "now": ("/recognise", _recognise),
    "classify": ("/classify", _classify),
    "recommend": ("/recommend", _recommend),
}


def _readings(asked: Tables) -> dict[str, list[dict[str, Any]]]:
    return {table: _checked_rows(rows) for table, rows in asked.readings.items() if any(rows)}


def _checked_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Refuse rows that are too many, or that name a participant, which could call up another's home."""
    names = set[str]().union(*rows)
    if "participant" in names:
        raise MdfError("The credential says whose rows these are. Leave out the column participant.")
    if len(names) * len(rows) > MOST_CELLS:
        raise MdfError(f"A table can have up to {MOST_CELLS:,} cells, counting those left out.")
    return rows
