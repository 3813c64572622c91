"""`mdf train context`, and applying the model to a study, to rows of features, or to one live moment."""

import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.features.context import context_at
from mdf.features.context_columns import sensors_named
from mdf.features.context_sources import open_source, read_moments
from mdf.models.coordinates import coordinate_columns, coordinate_names, left_out, refuse_coordinates
from mdf.models.storage import PLACES, expect, typed, typed_fields
from mdf.places.model import PlaceModel
from mdf.readers.mdf_context import TABLE
from mdf.study.clock import Clock, zone_named
from mdf.study.study import Study
from mdf.tasks.context import protocols
from mdf.tasks.context.answers import answer_columns
from mdf.tasks.context.classifier import MODELS, fitting
from mdf.tasks.context.history import PAST_MINUTES
from mdf.tasks.context.inputs import KEYS, PLACE, Inputs, as_features, clock_of, sensed_minutes
from mdf.tasks.context.novelty import Novelty, as_feature_rows, as_readings, listed, unmet
from mdf.tasks.context.options import Options
from mdf.tasks.context.recogniser import Recogniser
from mdf.tasks.context.samples import labelled_samples, table_features, table_rows
from mdf.tasks.context.sensors import LABEL_SOURCES, matching
from mdf.tasks.task import Predictions, TrainingRun

SHORTEST_PAST = timedelta(days=1)  # of fixes among a live moment's readings, for places to be fitted on them


@dataclass(frozen=True, eq=False)
class ContextModel:
    """Every method gives `predicted` and a probability `p_<label>` per class, with notes on what was new."""

    recogniser: Recogniser
    inputs: Inputs
    classes: list[str]
    never_set: list[str]  # features that were never other than 0 in training, such as unseen categories
    never_known: list[str]  # features that had no value in training
    places: PlaceModel | None = None  # of the training study's people, which only format 1 holds

    def predict(self, study: Study, options: Any = None) -> Predictions:
        """A row per minute in which a phone was sensing, or per row of `context_samples`."""
        if not self.inputs.from_sensors:
            if TABLE not in study.tables:
                raise MdfError(
                    f"The model learnt from ready-made samples, and {study.path} has no table {TABLE!r}. "
                    "Load one with the same features, or train a model on a study's own sensors."
                )
            rows, features = table_rows(study)
            return self._on_rows(rows, features, clock_of(study, rows) if "time" in rows else None)
        novelty, pieces = self._novelty(), []
        for minutes, matrix_at in sensed_minutes(study, self.inputs):
            matrix = matrix_at(minutes["at"].to_numpy())
            novelty.meet(matrix, minutes["label"])
            pieces.append(self._answers(minutes, matrix))
        if not pieces:
            raise MdfError(
                f"{study.path} has no minute in which a phone was sensing. Ingest its sensors first."
            )
        return Predictions(pl.concat(pieces), novelty.notes())

    def classify(self, rows: Any, *, timezone: str | None = None) -> Predictions:
        """Rows of features: a dict, a list of dicts, or a polars or pandas frame.

        Text is a category: `weather="rain"` sets `weather_rain`. Rows with a `time` are each other's past, by
        `participant`. `timezone` gives their local time, and the zone of times that carry none.
        """
        zone = zone_named(timezone) if timezone else None
        frame, features = as_feature_rows(rows, self.inputs.features, zone)
        return self._on_rows(frame, features, Clock(zone) if zone else None)

    def now(
        self,
        readings: Mapping[str, Any],
        at: datetime | None = None,
        *,
        timezone: str,
        participant: str = "me",
        places: PlaceModel | None = None,
    ) -> Predictions:
        """One row for one person's moment `at` (default: now), from their recent `readings` by table name.

        Give the last half hour, and the latest display state and weather. If the model reads places,
        `participant` finds the person's home among `places`, such as `PlaceModel.fit(study)`. With none,
        places are fitted on the `location` readings, which then need to reach back some nights.
        """
        if not self.inputs.from_sensors:
            raise MdfError("The model learnt from ready-made samples. Give their features to `classify`.")
        zone = zone_named(timezone)
        # In UTC, since minutes counted back on a wall clock go wrong across a clock change.
        moment = read_moments(pl.DataFrame({"time": [at or datetime.now(UTC)]}), zone, [participant])["time"]
        times = [moment.item() - timedelta(minutes=ago) for ago in reversed(range(PAST_MINUTES))]
        frames, notes = as_readings(readings, participant, timezone)
        moments = pl.DataFrame({"participant": participant, "time": times})
        places = places or self.places
        if not places and PLACE in self.inputs.sensors:
            frames, places = _with_own_places(frames, participant, times[0], zone)
            if "location" in frames and places.homes.is_empty():
                notes.append("The fixes show no home. Give three nights of them, or places from the study.")
        context = context_at(frames, moments, sensors=self.inputs.sensors, places=places, timezone=timezone)
        matrix = self.inputs.matrix(as_features(context), Clock(zone))[-1:]
        novelty = self._novelty()
        novelty.meet(matrix)
        return Predictions(self._answers(context.tail(1), matrix), novelty.notes() + notes)

    def save(self, folder: Path) -> dict[str, Any]:
        refuse_coordinates(coordinate_names(self.inputs.features))
        self.recogniser.save(folder)
        return {
            "inputs": asdict(self.inputs),
            "classes": self.classes,
            "several_labels": self.recogniser.is_multiple,
            "never_set": self.never_set,
            "never_known": self.never_known,
        }

    def check(self) -> None:
        rows = np.outer([np.nan, 0, 1], np.ones(len(self.inputs.column_sensors))).astype(np.float32)
        expect(len(set(self.classes)) == len(self.classes) > 0)
        expect(len(set(self.inputs.features)) == len(self.inputs.features))
        if self.inputs.from_sensors:
            sensors_named(self.inputs.sensors)
        for part in self.recogniser.parts:
            part.check(len(self.recogniser.columns))
        expect(np.isfinite(self.recogniser.predict_proba(rows)).all())

    def _on_rows(self, rows: pl.DataFrame, features: Collection[str], clock: Clock | None) -> Predictions:
        matrix, novelty = self.inputs.matrix(rows, clock), self._novelty()
        novelty.meet(matrix, rows.get_column("label", default=None))
        notes = novelty.notes()
        if ignored := [name for name in features if name not in self.inputs.features]:
            notes.append(f"Not inputs of this model, and so ignored: {listed(ignored)}.")
        if self.inputs.past and "time" not in rows:
            notes.append("The rows have no `time`, so each one's past was taken to be like itself.")
        if self.inputs.clock and not (clock and "time" in rows):
            notes.append("The local time is unknown, which costs accuracy. Give times and a time zone.")
        return Predictions(self._answers(rows, matrix), notes)

    def _answers(self, rows: pl.DataFrame, matrix: np.ndarray) -> pl.DataFrame:
        probabilities = self.recogniser.predict_proba(matrix)
        given = [rows[name] for name in (*KEYS, "label") if name in rows]
        return pl.DataFrame(
            [*given, *answer_columns(probabilities, self.classes, self.recogniser.is_multiple)]
        )

    def _novelty(self) -> Novelty:
        return Novelty(self.inputs.features, self.never_set, self.never_known, self.classes)


def _with_own_places(
    readings: dict[str, pl.DataFrame], participant: str, before: datetime, zone: str
) -> tuple[dict[str, pl.DataFrame], PlaceModel]:
    """The readings, typed, and the places that their earlier fixes show."""
    opened: Any = open_source(readings, zone)[0]
    fixes = opened.table("location", [participant]).collect()
    if fixes.is_empty() or before - fixes["time"].min() < SHORTEST_PAST:
        return opened.frames, PlaceModel.empty()
    return opened.frames, PlaceModel.fit(fixes, before, timezone=zone)


def fit(training: TrainingRun) -> ContextModel:
    kind, study = pkgutil.resolve_name(MODELS[training.model]), training.study
    samples = labelled_samples(study, _without_coordinates(training))
    protocol = protocols.least_leaky(samples.keys)
    if protocol == "future" and not clock_of(study, samples.keys):
        protocol = "distinct"
    if protocol == "future":
        samples = protocols.arranged(study, samples, protocol)
    rows = np.arange(samples.keys.height)
    examples = protocols.examples(
        samples, protocol, rows, training.seed, training.options.search, pl.thread_pool_size()
    )
    with fitting():
        recogniser = Recogniser.fit(kind, examples, rows, protocols.columns_for(kind, samples.inputs))
    inputs = samples.inputs if kind.sees_past else replace(samples.inputs, past=False, clock=False)
    never_set, never_known = unmet(inputs.features, samples.matrix)
    return ContextModel(recogniser, inputs, samples.classes, never_set, never_known)


def _without_coordinates(training: TrainingRun) -> Options:
    study, options = training.study, training.options
    if TABLE not in study.tables:
        return options
    located = [name for name in coordinate_columns(study.schema(TABLE)) if name in table_features(study)]
    unseen = matching(located, [*options.leave_out, *(() if options.keep_label_sources else LABEL_SOURCES)])
    if seen := [name for name in located if name not in unseen]:
        training.say(left_out(seen))
    return replace(options, leave_out=(*options.leave_out, *seen))


def load(folder: Path, model: str, definition: dict[str, Any]) -> ContextModel:
    classes, never_set, never_known = (
        typed(definition[name], list[str]) for name in ("classes", "never_set", "never_known")
    )
    return ContextModel(
        Recogniser.load(folder, model, len(classes), typed(definition["several_labels"], bool)),
        typed_fields(Inputs(**definition["inputs"])),
        classes,
        never_set,
        never_known,
        PlaceModel.load(folder / PLACES) if (folder / PLACES).exists() else None,
    )
