"""`mdf train links` under the protocol `events`: a model that scores any pair at any moment."""

import pkgutil
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike
from mdf.inputs import Frame, is_frame
from mdf.models.storage import typed
from mdf.readers.csv.parser import Conventions
from mdf.readers.csv.table import read_table
from mdf.readers.formats.dgb import TABLE as DGB_TABLE
from mdf.study.clock import instant, zone_named
from mdf.study.study import Study, StudyLike, open_study
from mdf.tasks.links.events import MODELS, PROTOCOL
from mdf.tasks.links.events.protocol import check_size
from mdf.tasks.links.events.sources import EventLog, check_applicable, numbered, read_events
from mdf.tasks.links.events.types import EventQueries, Events, EventTrainingSet, count_until, from_pairs
from mdf.tasks.links.options import PredictOptions
from mdf.tasks.task import Predictions, TrainingRun

TRAINABLE = "lightgbm"
RECENT_PEOPLE = 500  # `mdf predict` ranks all pairs of so many sources and destinations
_PAIR = ("participant", "other")


@dataclass(frozen=True, eq=False)
class EventPredictor:
    """A links model that was trained on events. It holds no one's code or events, and applies to any study.

    Attributes:
        model: The fitted model.
        links: The option `links` that it was trained with.
        relation: What it learnt from, such as "calls".
        is_directed: Whether those events have a direction.

    Example:
        >>> options = {"protocol": "events", "settings": {"trees": 5}}
        >>> predictor = mdf.train("links", "study", options=options).predictor
        >>> pairs = mdf.open("study").table("contacts").select("participant", "other", "time").tail(3)
        >>> predictor.score(pairs, "study").rows.columns
        ['participant', 'other', 'time', 'score']
    """

    model: Any
    links: str
    relation: str
    is_directed: bool

    @property
    def reads_places(self) -> bool:
        """False, since no feature of a pair comes from places."""
        return False

    @property
    def study_key(self) -> str | None:
        """None, since the model knows nobody by their pseudonym."""
        return None

    @checks_types
    def score(
        self, pairs: "Frame | PathLike", data: "StudyLike | Frame", *, timezone: str | None = None
    ) -> Predictions:
        """Score pairs, each at its own moment and from the events strictly before that.

        Args:
            pairs: A frame or file with the columns `participant` (who acts), `other` and `time`, in any
                order of rows. People need not have any event yet.
            data: A study, or a frame of events with the same three columns and a row for each event.
            timezone: The IANA zone of times that carry none. The default is the study's.

        Returns:
            The pairs in their order, with a `score` from 0 to 1. It ranks pairs, and is no rate of events.
        """
        notes: list[str] = []
        timezone = timezone and zone_named(timezone)
        if is_frame(data):
            events = _read_pairs(data, timezone)
        else:
            study = open_study(data)  # type: ignore[arg-type]
            log, notes = self._log_of(study)
            events, timezone = log.named(log.events), timezone or study.timezone
        asked = _read_pairs(pairs, timezone)
        people = pl.concat([rows[end].unique() for rows in (events, asked) for end in _PAIR]).unique().sort()
        if strangers := len(people) - pl.concat([events[end] for end in _PAIR]).n_unique():
            notes.append(f"{strangers:,} of the people in the pairs have no events, and count as newcomers.")
        scores = self._scores(numbered(asked, people), numbered(events, people))
        return Predictions(asked.with_columns(score=scores), notes)

    def predict(self, study: Study, options: PredictOptions) -> Predictions:
        """Rank the pairs that may have a study's next event. `mdf.predict` calls this.

        Args:
            study: The open study.
            options: Which pairs to keep, and any `day` at whose start to rank them.

        Returns:
            A row per pair with its `score` and `rank`, best first, and notes on the pairs that are left out.
        """
        log, notes = self._log_of(study)
        moment = _start_of(options.day, study.timezone) if options.day else _next_moment(log.events)
        history = log.events[: count_until(log.events, moment - 1)]
        if not len(history):
            raise MdfError(f"There are no events before {options.day} to predict from. Give a later day.")
        known = np.unique((history if self.is_directed else history.unordered).pair)
        recent, is_everyone = _recent_pairs(history, self.is_directed)
        if not is_everyone:
            notes.append(
                f"Pairs with no event yet are ranked only among the {RECENT_PEOPLE} sources and destinations "
                "that were last active. The predictor's method `score` takes any others."
            )
        pairs = np.setdiff1d(recent, known) if options.new_only else np.union1d(recent, known)
        if not len(pairs):
            raise MdfError(f"Every pair in {study.path} is linked already, so there is no new one to rank.")
        asked = from_pairs(pairs, np.full(len(pairs), moment))
        rows = log.named(asked).with_columns(
            met_before=np.isin(pairs, known), score=self._scores(asked, history)
        )
        rows = rows.sort("score", *_PAIR, descending=[True, False, False])
        rows = rows.with_columns(rank=pl.col("score").rank("min", descending=True))
        return Predictions(rows.head(options.top) if options.top else rows, notes)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the model's own files. `TrainedModel.save` calls this.

        Args:
            folder: An existing folder.

        Returns:
            The definition for `model.json`.
        """
        self.model.save(folder)
        facts = {"links": self.links, "relation": self.relation, "is_directed": self.is_directed}
        return {"protocol": PROTOCOL, **facts, "importances": self.model.importances}

    def check(self) -> None:
        """Do nothing, since loading the model has checked that its weights fit its features."""

    def _log_of(self, study: Study) -> tuple[EventLog, list[str]]:
        log = read_events(study, self.links)
        if self.is_directed and not log.is_directed:
            raise MdfError(
                f"The model learnt from events with a direction, and the {log.relation} of {study.path} have "
                "none. Train a model on that study."
            )
        note = f"The model learnt from {self.relation}, and is applied to {log.relation}."
        return log, [] if log.relation == self.relation else [note]

    def _scores(self, asked: Events, history: Events) -> np.ndarray:
        """The scores of pairs in any order, from events in any order."""
        if not self.is_directed:
            asked, history = asked.unordered, history.unordered
        history = history[np.lexsort([history.pair, history.time])]
        order, scores = np.argsort(asked.time, kind="stable"), np.empty(len(asked))
        if len(asked):
            scores[order] = self.model.predict(EventQueries(asked[order], history))
        return scores


def train(run: TrainingRun) -> EventPredictor:
    """Fit on all of a study's events, with nobody hidden."""
    if run.model != TRAINABLE:
        raise MdfError(f"The protocol `events` trains the model {TRAINABLE}, and not {run.model}.")
    check_applicable(run.options)
    log = read_events(run.study, run.options.links)
    check_size(log)
    training = EventTrainingSet(log.events, log.events[:0], log.is_directed, run.seed, run.options)
    model = pkgutil.resolve_name(MODELS[TRAINABLE])().fit(training)
    return EventPredictor(model, run.options.links, log.relation, log.is_directed)


def load(folder: Path, definition: dict[str, Any]) -> EventPredictor:
    """Read what `EventPredictor.save` wrote."""
    return EventPredictor(
        pkgutil.resolve_name(MODELS[TRAINABLE]).load(folder),
        typed(definition["links"], str),
        typed(definition["relation"], str),
        typed(definition["is_directed"], bool),
    )


def _read_pairs(source: Any, zone: str | None) -> pl.DataFrame:
    parsed = read_table(source, DGB_TABLE.columns, conventions=Conventions(zone), strict=True)
    return parsed.rows.select(*_PAIR, "time")


def _next_moment(events: Events) -> int:
    """When the next event is due: after the last one, by the usual gap between two."""
    gaps = np.diff(np.unique(events.time))
    return int(events.time[-1] + (np.median(gaps) if len(gaps) else 1))


def _start_of(day: str, zone: str | None) -> int:
    try:
        midnight = datetime.combine(date.fromisoformat(day.strip()), time())
    except ValueError:
        raise MdfError(f"Cannot read the day {day!r}. Write it like 2024-03-25.") from None
    return pl.select(instant(pl.lit(midnight), zone or "UTC").dt.epoch("ms")).item()


def _recent_pairs(history: Events, is_directed: bool) -> tuple[np.ndarray, bool]:
    """All pairs of the people who were last active, and whether those are all the people."""
    both = np.column_stack([history.source, history.destination]).ravel()
    # In a two-sided graph, such as people and pages, nobody is at both ends.
    is_two_sided = is_directed and not np.isin(history.source, history.destination).any()
    sides = (history.source, history.destination) if is_two_sided else (both, both)
    latest = [pl.Series(side).reverse().unique(maintain_order=True).to_numpy() for side in sides]
    source, destination = (grid.ravel() for grid in np.meshgrid(*(side[:RECENT_PEOPLE] for side in latest)))
    is_wanted = source != destination if is_directed else source < destination
    pairs = Events(source, destination, np.zeros_like(source)).pair[is_wanted]
    return pairs, max(map(len, latest)) <= RECENT_PEOPLE
