"""Reading a study's app uses, slots and context into one `AppLog` for each participant."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError, unknown
from mdf._utils.options import parse_options
from mdf._utils.units import DAY_MS, MINUTE_MS
from mdf.features.app_categories import task_events
from mdf.features.app_history import CONTEXTS
from mdf.features.app_log import AppLog, context_codes_of, local_days_of, local_times_of, times_of
from mdf.features.context import SENSORS
from mdf.features.context.encoder import STATION, ContextEncoder, EncodedContext
from mdf.places.model import PlaceModel
from mdf.places.model.rolling import RollingPlaces
from mdf.schema import TIME
from mdf.study.clock import Clock
from mdf.study.study import Study, StudyLike, open_study
from mdf.tasks.app_studies import clock_of
from mdf.tasks.apps.options import Options

MOMENTS_PER_BATCH = 200_000
LONGEST_USE = 86_400.0  # in seconds. A longer duration is a logging fault, and gives no close
_DAY_ZERO = date(1970, 1, 1)


class StudyLogs(NamedTuple):
    logs: list[AppLog]  # in order of participant
    apps: list[str]  # the names of the app numbers
    notes: list[str]


def read_logs(study: Study, slot_minutes: int, participants: Collection[str] | None = None) -> StudyLogs:
    """The logs, with no context yet. Apps are numbered by first use, so later uses renumber nothing."""
    columns = "participant", "time", "app", "duration"
    events = task_events(study, participants).select(columns).collect().sort(pl.all())
    if events.is_empty():
        raise MdfError(
            f"{study.path} has no app uses, which the apps task needs. Ingest uploads with running-apps "
            "logs, or load a table with `mdf import app_events`."
        )
    clock, notes = clock_of(study)
    apps = events.sort("time", "app")["app"].unique(maintain_order=True)
    numbers = events["app"].cast(pl.Enum(apps)).to_physical().cast(pl.Int64)
    uses = _with_milliseconds(events.select("participant", "time", app=numbers), clock)

    duration = (pl.col("duration") * 1000).round().cast(pl.Int64).cast(pl.Duration("ms"))
    ended = events.filter(pl.col("duration").is_between(0.001, LONGEST_USE))
    ends = ended.select("participant", pl.col("time") + duration).unique().sort("participant", "time")
    closes = _with_milliseconds(ends, clock)

    slots_of = _slots(uses, clock, slot_minutes).partition_by("participant", as_dict=True)
    closes_of = closes.partition_by("participant", as_dict=True)
    logs = []
    for key, their_uses in uses.partition_by("participant", as_dict=True).items():
        slots = _as_moments(slots_of[key])
        log = AppLog(
            participant=str(key[0]),
            apps=their_uses["app"].to_numpy(),
            uses=_as_moments(their_uses),
            slots=slots,
            closes=_as_moments(closes_of.get(key, closes.clear())),
            changes=times_of(slots)[:1],
            vectors=np.zeros((1, 0), np.float16),
        )
        logs.append(log)
    return StudyLogs(logs, apps.to_list(), notes)


def with_context(
    logs: list[AppLog], study: Study, encoder: ContextEncoder, rolling: RollingPlaces | None = None
) -> list[AppLog]:
    """The logs with the context of each of their moments. `rolling` stands in for the encoder's places."""
    if not encoder.inputs:
        return logs
    encoded: list[AppLog] = []
    for batch in up_to(MOMENTS_PER_BATCH, logs, lambda log: len(log.slots) + len(log.uses)):
        times = [np.unique(times_of(np.concatenate([log.uses, log.slots, log.closes]))) for log in batch]
        owners = np.repeat(np.arange(len(batch)), [len(theirs) for theirs in times])
        participants = pl.Series([log.participant for log in batch]).gather(owners)
        codes, vectors = encoder.at(study, moments_frame(participants, np.concatenate(times)), rolling)
        edges = owners.searchsorted(np.arange(1, len(batch)))
        encoded += map(_with_codes, batch, times, np.split(codes, edges), np.split(vectors, edges))
    return encoded


def moments_frame(participants: str | list[str] | pl.Series, times: np.ndarray | list[int]) -> pl.DataFrame:
    """The columns `participant` and `time`, from epoch milliseconds. One code stands for every row."""
    if isinstance(participants, str):
        participants = pl.repeat(participants, len(times), dtype=pl.String, eager=True)
    rows = pl.DataFrame({"participant": participants, "time": times})
    return rows.cast({"participant": pl.String, "time": TIME})


class PhoneEvent(NamedTuple):
    """The launch of an app, or a moment at which to predict. Times are in milliseconds."""

    time: int
    local: int
    context: EncodedContext
    app: str | None
    duration: int
    slot_end: int


@dataclass(frozen=True, eq=False)
class ParticipantLog:
    """One participant's app uses and context, as their own phone would have sensed them.

    Attributes:
        log: The uses, slots and context as arrays.
        apps: The names of the apps that were used.
        slot_minutes: The length of a slot.
        start: The time from which to predict, in epoch milliseconds. Earlier uses are history.
        durations: In milliseconds, by a use's time and app, where they are known.
        notes: Sentences on the time zone and on missing sensors.
    """

    log: AppLog
    apps: list[str]
    slot_minutes: int
    start: int
    durations: dict[tuple[int, str], int]
    notes: list[str]

    @property
    def participant(self) -> str:
        """The participant's code."""
        return self.log.participant

    @property
    def days(self) -> list[date]:
        """The local dates with an app use, from `start` on."""
        days = np.unique(local_days_of(self._later_slots))
        return [_DAY_ZERO + timedelta(days=day) for day in days.tolist()]

    def events(self) -> list[PhoneEvent]:
        """List what a phone would tell an `Agent`, and when it would ask for a prediction.

        Returns:
            Named tuples in order of time. `time`, `local` and `context` are as an agent takes them. `app` is
            the app that was opened or, at the start of a slot and the close of an app, None. That is a moment
            at which to predict, and comes before any use of the same instant. `duration` is how long the app
            stayed open in milliseconds, or 0 if that is unknown. `slot_end` is when the event's slot ends.
        """
        log = self.log
        decisions = log.with_closes(self._later_slots, self.start)
        apps = [None] * len(decisions) + [self.apps[app] for app in log.apps]
        moments = np.concatenate([decisions, log.uses])
        times, local_times = times_of(moments).tolist(), local_times_of(moments).tolist()
        contexts = map(EncodedContext, context_codes_of(moments), log.context_vectors(moments))
        durations = (
            self.durations.get((time, app), 0) if app else 0 for time, app in zip(times, apps, strict=True)
        )
        slot_ends = times_of(log.slots)[log.slot_numbers(moments)] + self.slot_minutes * MINUTE_MS
        events = map(PhoneEvent, times, local_times, contexts, apps, durations, slot_ends.tolist())
        return sorted(events, key=lambda event: event.time)

    @property
    def _later_slots(self) -> np.ndarray:
        return self.log.slots[times_of(self.log.slots) >= self.start]


@checks_types
def participant_log(
    study: StudyLike,
    participant: str,
    slot_minutes: int = 5,
    context: Sequence[str] = (),
    first_day: date | None = None,
) -> ParticipantLog:
    """Read one participant's app uses with the context that a model takes, to play them to a live agent.

    Home and places come from the participant's own fixes before the first day, so no model need hold them.

    Args:
        study: A study with app uses, or its folder.
        participant: The participant's code.
        slot_minutes: The length of the model's slots.
        context: The names of the model's context numbers, such as `predictor.senses.names`.
        first_day: The local date from which to predict. By default, the first of the benchmark's test days.

    Returns:
        The log, whose `events` are the calls to make.

    Example:
        >>> study = mdf.open("study")
        >>> log = mdf.tasks.apps.participant_log(study, study.participants[0], slot_minutes=60)
        >>> log.events()[0]._fields
        ('time', 'local', 'context', 'app', 'duration', 'slot_end')
    """
    study = open_study(study)
    slot_minutes = parse_options("argument", Options, {"slot_minutes": slot_minutes}).slot_minutes
    if participant not in study.participants:
        raise unknown("participant", participant, study.participants)
    events = task_events(study, [participant]).select(pl.col("time").dt.epoch("ms"), "app", "duration")
    uses = events.collect()
    if uses.is_empty():
        raise MdfError(f"{participant} has no app uses in {study.path}. Choose another participant.")
    (log,), apps, notes = read_logs(study, slot_minutes, [participant])
    start = _start_of(log, first_day)

    encoder = _encoder_for(context, study, participant, start)
    tables = {SENSORS[name].table or "" for name in encoder.sensors}
    tables |= {"location"} if encoder.places else set()
    if missing := sorted(table for table in tables if participant not in study.participants_in(table)):
        notes.append(f"The model takes context from {', '.join(missing)}, which {participant} lacks.")
    (log,) = with_context([log], study, encoder)

    # Of uses with the same time and app, the longest is entered last.
    ended = uses.filter(pl.col("duration") <= LONGEST_USE).sort("duration")
    durations = {(time, app): round(seconds * 1000) for time, app, seconds in ended.rows()}
    return ParticipantLog(log, apps, slot_minutes, start, durations, notes)


def _start_of(log: AppLog, first_day: date | None) -> int:
    if first_day is None:
        return log.split_time(Options().train_share)
    later_slots = log.slots[local_days_of(log.slots) >= first_day.toordinal() - _DAY_ZERO.toordinal()]
    if not len(later_slots):
        raise MdfError(f"{log.participant} used no app on or after {first_day}. Give an earlier day.")
    return int(times_of(later_slots)[0])


def _encoder_for(names: Sequence[str], study: Study, participant: str, start: int) -> ContextEncoder:
    """The encoder whose numbers have these `names`, with the places that were known at the time `start`."""
    places = None
    if "at_home" in names:
        places = PlaceModel.fit(study, datetime.fromtimestamp(start / 1000, UTC), participants=[participant])
    poi_shares = [name for name in names if name.startswith("poi_")]
    sensors = tuple(name for name in SENSORS if set(ContextEncoder(sensors=(name,)).names) <= set(names))
    stations = (STATION, *poi_shares) if STATION in names else ()
    encoder = ContextEncoder(places, bool(places and poi_shares), sensors, stations)
    if encoder.names != list(names):
        raise MdfError("The model takes the context of another version of mdf. Train it again.")
    return encoder


def _with_codes(log: AppLog, times: np.ndarray, codes: np.ndarray, vectors: np.ndarray) -> AppLog:
    """The log with the context's `codes` and `vectors`, which have a row for each of its distinct `times`."""
    uses, slots, closes = (
        np.column_stack([times_of(rows), local_times_of(rows), codes[times.searchsorted(times_of(rows))]])
        for rows in (log.uses, log.slots, log.closes)
    )
    is_change = np.append(True, (vectors[1:] != vectors[:-1]).any(axis=1))
    return AppLog(log.participant, log.apps, uses, slots, closes, times[is_change], vectors[is_change])


def _with_milliseconds(rows: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    """The rows with their `time` in milliseconds: as `utc`, and as `local` on the wall clock."""
    return rows.with_columns(local=clock.local(rows).dt.epoch("ms"), utc=pl.col("time").dt.epoch("ms"))


def _as_moments(rows: pl.DataFrame) -> np.ndarray:
    unknown_codes = np.full((rows.height, CONTEXTS), -1)
    return np.column_stack([rows["utc"], rows["local"], unknown_codes])


def _slots(uses: pl.DataFrame, clock: Clock, minutes: int) -> pl.DataFrame:
    """Every slot that really passed on an active day. A day on which clocks change has more, or fewer."""
    local, length = pl.col("local"), minutes * MINUTE_MS
    offset = local - pl.col("utc")

    # The offsets from UTC that each day may have had: those of its uses, and of its first and last instants.
    days = uses.select("participant", day=local - local % DAY_MS, offset=offset).unique()
    offsets = [days]
    for edge in (0, DAY_MS - 1):
        edges = days.with_columns(local=pl.col("day") + edge).with_columns(wall=local.cast(pl.Datetime("ms")))
        edges = edges.with_columns(utc=clock.utc(edges, "wall").dt.epoch("ms"))
        offsets.append(edges.select("participant", "day", offset=offset))

    # Every slot is tried under each offset, and kept if the wall clock really showed its start then.
    grid = pl.concat(offsets).unique().join(pl.select(start=pl.int_range(0, DAY_MS, length)), how="cross")
    wall = pl.col("day") + pl.col("start")
    tried = grid.select("participant", wall=wall, time=(wall - pl.col("offset")).cast(TIME))
    passed = _with_milliseconds(tried, clock).filter(local == pl.col("wall"))

    # A clock that changes within a slot could otherwise leave a use without one.
    into_slot = local % DAY_MS % length
    occupied = uses.select("participant", utc=pl.col("utc") - into_slot, local=local - into_slot)
    slots = pl.concat([passed.select(occupied.columns), occupied])
    return slots.unique(["participant", "utc"], keep="first").sort("participant", "utc")
