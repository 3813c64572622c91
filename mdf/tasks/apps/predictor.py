"""A trained DeepAPP model: what `mdf predict`, a server and a phone start from. It needs no Keras."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdf.deepapp.agent import Agent
from mdf.deepapp.context import STATIONS, Senses
from mdf.deepapp.replay import replay
from mdf.features.app_history import APP_FEATURES, MOMENT_FEATURES
from mdf.features.app_history_state import NEVER
from mdf.features.context import SENSORS
from mdf.models.storage import PLACES, OtherFeaturesError, expect, typed, typed_fields
from mdf.places.model import PlaceModel
from mdf.places.rolling import RollingPlaces
from mdf.study.study import Study
from mdf.tasks.app_studies import key_of
from mdf.tasks.apps.data import read_usage, timed, with_context
from mdf.tasks.task import Predictions

AGENT = "agent.npz"


@dataclass(frozen=True)
class PredictOptions:
    online: bool = True  # false keeps the weights as trained


@dataclass(frozen=True, eq=False)
class SlotPredictor:
    """The `general` agent holds no one's app history, and `senses` no places unless read from format 1."""

    general: Agent
    senses: Senses
    study_key: str | None

    def agent(self, *, online: bool = True) -> Agent:
        """A new running agent, which has met nobody."""
        general = self.general
        settings = replace(general.settings, online=online and general.settings.online)
        return Agent(general.weights, settings, general.goal, len(self.senses.inputs), general.seed)

    def networks(self) -> tuple[Any, Any]:
        """The general actor and critic as Keras models."""
        from mdf.deepapp.networks import from_arrays

        return from_arrays(self.general.settings, self.general.weights)

    def predict(self, study: Study, options: PredictOptions) -> Predictions:
        """Replay everyone from their first day: a row per app named, at a slot's start or an app's close."""
        usage = read_usage(study, self.general.goal.slot_minutes)
        logs = with_context(usage.logs, study, self.senses, self.places_in(study))
        made = replay(self.agent(online=options.online), logs, usage.apps, [NEVER] * len(logs))
        names, frames = pl.Series(usage.apps), []
        for log, decisions in zip(logs, made, strict=True):
            times = decisions.times[np.nonzero(decisions.named)[0]]
            rows = timed(pl.repeat(log.participant, len(times), dtype=pl.String, eager=True), times)
            rows = rows.with_columns(
                app=names.gather(decisions.apps[decisions.named]),
                score=decisions.scores[decisions.named],
                at_close=~np.isin(times, log.slots[:, 0]),
            )
            frames.append(rows.sort("time", -pl.col("score"), "app").rename({"time": "slot"}))
        return Predictions(pl.concat(frames), [*usage.notes, *self._notes_on(study)])

    def places_in(self, study: Study) -> RollingPlaces | None:
        """A study's own places, unless the model takes none, or is of format 1 and brought this study's."""
        places = self.senses.places
        if not places or (places.places.height + places.homes.height and key_of(study) == self.study_key):
            return None
        return RollingPlaces(study)

    def save(self, folder: Path) -> dict[str, Any]:
        self.general.save(folder / AGENT)
        sensed = {"pois": self.senses.pois, "sensors": list(self.senses.sensors)}
        sensed["stations"] = list(self.senses.stations)
        return sensed | {"study_key": self.study_key, "features": _features(self.senses)}

    @classmethod
    def load(cls, folder: Path, model: str, definition: dict[str, Any]) -> "SlotPredictor":
        features, sensors, stations = (
            tuple(typed(definition[name], list[str])) for name in ("features", "sensors", "stations")
        )
        places = PlaceModel.empty() if "at_home" in features else None
        if (folder / PLACES).exists():
            places = PlaceModel.load(folder / PLACES)
        senses = Senses(places, typed(definition["pois"], bool), sensors, stations)
        if list(features) != _features(senses):
            raise OtherFeaturesError
        return cls(Agent.load(folder / AGENT), senses, typed(definition["study_key"], str | None))

    def check(self) -> None:
        typed_fields(self.general.settings)
        typed_fields(self.general.goal)
        expect(self.general.fits(len(self.senses.inputs)))
        self.agent().rehearse()

    def _notes_on(self, study: Study) -> list[str]:
        senses, notes = self.senses, []
        needed = {SENSORS[name].table or "" for name in senses.sensors}
        taken = {STATIONS: senses.stations, "location": senses.places, "pois": senses.pois}
        needed |= {table for table, is_taken in taken.items() if is_taken}
        if missing := sorted(needed.difference(study.tables)):
            notes.append(f"The model takes context from {', '.join(missing)}, which the study lacks.")
        if key_of(study) == self.study_key:
            notes.append(
                "The model was trained on this study. For scores on unseen days, use `mdf bench apps`."
            )
        return notes


def _features(senses: Senses) -> list[str]:
    return [*APP_FEATURES, *MOMENT_FEATURES, *senses.names]
