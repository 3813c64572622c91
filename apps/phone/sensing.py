"""One participant's log, with the context that a model takes, as their own phone would have sensed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

import polars as pl

from mdf import MdfError, Study
from mdf._utils.errors import unknown
from mdf._utils.units import DAY_MS
from mdf.deepapp.context import STATION, Senses
from mdf.deepapp.log import Log
from mdf.features.app_categories import task_events
from mdf.features.context import SENSORS
from mdf.places import PlaceModel
from mdf.tasks.apps.data import LONGEST_USE, read_usage, with_context
from mdf.tasks.apps.options import Options

EPOCH = date(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class Sensed:
    log: Log
    apps: list[str]  # names the log's numbers
    slot_minutes: int
    start: int  # earlier uses are history, and are not counted
    durations: dict[tuple[int, str], int]  # in milliseconds, by a use's time and app, where known
    notes: list[str]

    @property
    def days(self) -> list[date]:
        """The active days that are replayed."""
        numbers = self.log.slots[self.log.slots[:, 0] >= self.start, 1] // DAY_MS
        return pl.Series(numbers).unique().sort().cast(pl.Date).to_list()


def sense(
    study: Study, participant: str, slot_minutes: int, context: Sequence[str], first_day: date | None = None
) -> Sensed:
    """From `first_day` on, or else the benchmark's test days. `context` names the model's context numbers.

    Home and places come from the participant's own fixes before that, so no model need hold them.
    """
    if participant not in study.participants:
        raise unknown("participant", participant, study.participants)
    events = (
        task_events(study, [participant]).select(pl.col("time").dt.epoch("ms"), "app", "duration").collect()
    )
    if events.is_empty():
        raise MdfError(f"{participant} has no app uses in {study.path}. Choose another participant.")
    usage = read_usage(study, slot_minutes, [participant])
    (log,), notes = usage.logs, usage.notes
    if first_day is None:
        start = log.start_of_rest(Options().train_share)
    elif len(later := log.slots[log.slots[:, 1] // DAY_MS >= (first_day - EPOCH).days]):
        start = int(later[0, 0])
    else:
        raise MdfError(f"{participant} used no app on or after {first_day}. Give an earlier day.")

    places = None
    if "at_home" in context:
        places = PlaceModel.fit(study, datetime.fromtimestamp(start / 1000, UTC), participants=[participant])
    shares = [name for name in context if name.startswith("poi_")]
    sensors = tuple(name for name in SENSORS if set(Senses(sensors=(name,)).names) <= set(context))
    senses = Senses(places, bool(places and shares), sensors, (STATION, *shares) * (STATION in context))
    if senses.names != list(context):
        raise MdfError("The model takes the context of another version of mdf. Train it again.")
    needed = {SENSORS[name].table or "" for name in sensors} | ({"location"} if places else set())
    if missing := sorted(name for name in needed if participant not in study.manifest.rows_by_owner(name)):
        notes.append(f"The model takes context from {', '.join(missing)}, which {participant} lacks.")
    timed = events.filter(pl.col("duration") <= LONGEST_USE).sort("duration")
    durations = {(time, app): round(seconds * 1000) for time, app, seconds in timed.rows()}
    return Sensed(with_context([log], study, senses)[0], usage.apps, slot_minutes, start, durations, notes)
