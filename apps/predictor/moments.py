"""Context and P-CARS models, which keep nothing between requests."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import polars as pl

from apps.predictor.messages import MOST_CELLS, Classify, Recognise, Recommend, Tables
from mdf import MdfError
from mdf.tasks.task import Predictions

_warned: ContextVar[list[str]] = ContextVar("warned")


def note_warnings() -> None:
    """From now on, a warning about a request's rows goes to the phone as a note, and not to the log."""
    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = lambda message, *_: _warned.get([]).append(str(message))


def recognise(model: Any, participant: str | None, asked: Recognise) -> dict[str, Any]:
    with _blaming_the_rows():
        code = participant or "\0"  # which no study has
        return _answer(model.now(_readings(asked), asked.at, timezone=asked.timezone, participant=code))


def classify(model: Any, _participant: str | None, asked: Classify) -> dict[str, Any]:
    with _blaming_the_rows():
        return _answer(model.classify(_own(asked.rows), timezone=asked.timezone))


def recommend(model: Any, participant: str | None, asked: Recommend) -> dict[str, Any]:
    with _blaming_the_rows():
        options = asked.model_dump(include={"timezone", "context", "apps", "top"})
        return _answer(model.recommend(_readings(asked), asked.at, participant=participant, **options))


def _readings(asked: Tables) -> dict[str, list[dict[str, Any]]]:
    return {table: _own(rows) for table, rows in asked.readings.items() if rows}


def _own(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A code in a row could call up someone else's home or habits."""
    names = set[str]().union(*rows)
    if "participant" in names:
        raise MdfError("The credential says whose rows these are. Leave out the column participant.")
    if len(names) * len(rows) > MOST_CELLS:
        raise MdfError(f"A table can have up to {MOST_CELLS:,} cells, counting those left out.")
    return rows


def _answer(found: Predictions) -> dict[str, Any]:
    return {
        "rows": json.loads(found.rows.drop("participant", strict=False).write_json()),
        "notes": [*_warned.get(), *found.notes],
    }


@contextmanager
def _blaming_the_rows() -> Iterator[None]:
    _warned.set([])
    try:
        yield
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise MdfError(f"The rows cannot be read ({cause}). Give each column its table's type.") from None
