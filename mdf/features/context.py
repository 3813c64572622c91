"""The context of a moment: what each sensor last said. Training and serving share this code."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf._utils.units import MINUTE_MS
from mdf.features.context_columns import COLUMNS, MINUTE, SENSORS, as_numbers
from mdf.features.context_labels import with_label
from mdf.features.context_lookup import KEYS, Lookup, chosen
from mdf.features.context_sources import MOMENTS, Frames, Logged, Readings, open_source, read_moments
from mdf.features.latest import MILLISECOND
from mdf.schema import TABLES, TIME
from mdf.study.commands import reads_study
from mdf.study.logs import SAMPLED, Logs
from mdf.study.study import BATCH_ROWS, Study
from mdf.study.styles import TIMER
from mdf.study.timeline import LANE, Spans, ranges

if TYPE_CHECKING:
    from mdf.places.model import PlaceModel

__all__ = [
    "COLUMNS",
    "SENSORS",
    "as_numbers",
    "context_at",
    "context_batches",
    "context_now",
    "context_table",
]

PIECE = 250_000  # minutes
SPAN = "60d"  # of readings held at once, so that one huge participant needs no more memory than many
# Hourly logs say too little of any one minute, and `contacts` repeats the scans.
HEARTBEATS = {
    "app_events": MINUTE,
    "display": MINUTE,
    **{
        name: timedelta(seconds=period) + MINUTE
        for name in {"running_apps", *(sensor.table for sensor in SENSORS.values() if sensor.table)}
        if (period := TABLES[name].period) and period < 3600
    },
}


@reads_study("source")
def context_at(
    source: Readings,
    moments: Any,
    *,
    strictly_before: bool = False,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
    timezone: str | None = None,
) -> pl.DataFrame:
    """The context at each of `moments`, a frame with `participant` and `time`: one row each, in their order.

    `source` is a study, or frames by table name. Each value is its sensor's latest at or before the moment,
    and null once that is older than the sensor's tolerance or, in a log on change, on movement or in bursts,
    no longer holds. `tolerances` sets a fixed limit by sensor name, and `logging` the style by table. With
    `strictly_before`, a reading stamped with the moment itself is unseen, as it must be to predict an event.
    `sensors` fixes the columns, which are null where there is no data; by default they are those of the
    sensors that the source has. `places`, fitted on earlier days, adds the sensor `place`. `COLUMNS` declares
    each column.
    """
    readings, clock = open_source(source, timezone)
    asked = read_moments(moments, clock.zone, readings.participants)
    lookup = Lookup(
        Logged.of(readings, logging),
        clock,
        chosen(readings, sensors, tolerances, places),
        places,
        strictly_before,
    )
    numbered = asked.with_row_index("_row")
    pieces: list[pl.DataFrame] = []
    for participants in readings.batches(*lookup.tables):
        is_theirs = numbered["participant"].is_in(participants)
        pieces += map(lookup.at, _spans(numbered.filter(is_theirs)))
        numbered = numbered.filter(~is_theirs)
    if numbered.height or not pieces:  # of people with no readings
        pieces.append(lookup.at(numbered))
    return pl.concat(pieces).sort("_row").drop("_row")


def context_now(
    readings: Mapping[str, Any],
    at: datetime | None = None,
    *,
    timezone: str,
    strictly_before: bool = False,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
) -> dict[str, Any]:
    """One person's context at the instant `at` (default: now), as `context_at` gives it.

    `readings` holds their recent rows by table name, as frames or lists of dicts; `participant` may be left
    out. Pass a model's `sensors` to get exactly the columns that it was trained on.
    """
    frames, clock = open_source(readings, timezone)
    if len(people := frames.participants) > 1:
        raise MdfError(f"The readings are of {len(people)} participants. Give one's, or use context_at.")
    moment = read_moments(pl.DataFrame({"time": [at or datetime.now(UTC)]}), clock.zone, people)
    lookup = Lookup(
        Logged.of(frames, logging),
        clock,
        chosen(frames, sensors, tolerances, places),
        places,
        strictly_before,
    )
    return lookup.at(moment).drop(KEYS).row(0, named=True)


@reads_study("source")
def context_table(
    source: Readings,
    *,
    participants: Collection[str] | None = None,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
    timezone: str | None = None,
    labelled_only: bool = False,
) -> pl.DataFrame:
    """The context at the start of every minute in which a phone was sensing, with its `label`.

    After Campana and Delmastro (2021), section 5.2.1, except that no value is later than its minute, and a
    minute outside every label's interval has a null label, not the closest. See `context_at` for the options.
    """
    return pl.concat(
        context_batches(
            source,
            participants=participants,
            sensors=sensors,
            tolerances=tolerances,
            logging=logging,
            places=places,
            timezone=timezone,
            labelled_only=labelled_only,
        )
    )


def context_batches(
    source: Readings,
    *,
    participants: Collection[str] | None = None,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
    timezone: str | None = None,
    labelled_only: bool = False,
) -> Iterator[pl.DataFrame]:
    """`context_table` in consecutive pieces of bounded size. There is always one, if only an empty one."""
    readings, clock = open_source(source, timezone)
    lookup = Lookup(
        Logged.of(readings, logging), clock, chosen(readings, sensors, tolerances, places), places
    )
    wanted = _known(readings, participants)
    yield with_label(MOMENTS.empty(), TABLES["labels"].empty()).pipe(lookup.at).pipe(_label_last)
    for batch in readings.batches(*HEARTBEATS):
        if people := [person for person in batch if person in wanted]:
            labels = readings.table("labels", people).collect()
            for minutes in _sensing_minutes(lookup.logged, people):
                minutes = with_label(minutes, labels)
                yield _label_last(lookup.at(minutes.drop_nulls("label") if labelled_only else minutes))


def _sensing_minutes(logged: Logged, people: list[str]) -> Iterator[pl.DataFrame]:
    """The minutes that begin soon after a reading, or in a silence that the logging style explains."""
    logs = Logs(logged, people)
    sensed, most_rows = Spans.union(), 1
    for name in filter(logged.has, HEARTBEATS):
        rows = logs.ranked(name, ())
        at, most_rows = rows["at"].to_numpy(), max(most_rows, rows.height)
        sensed = Spans.union(sensed, Spans.of(at, at + HEARTBEATS[name] // MILLISECOND))
        if name in SAMPLED:
            known, _ = logs.sampled(name, rows)
            if any({*own.values()} - {TIMER} for own in logs.styles(name, rows).values()):
                sensed = Spans.union(sensed, known)
    sensed = Spans.union(sensed, logs.held("display"))
    span, minute = ranges(-(-(sensed.start % LANE) // MINUTE_MS), -(-(sensed.end % LANE) // MINUTE_MS))
    size = min(PIECE, len(minute) * BATCH_ROWS // most_rows + 1)  # dense readings make for shorter pieces
    for first in range(0, len(minute), size):
        piece = slice(first, first + size)
        codes = pl.Series(people).gather(sensed.start[span[piece]] // LANE)
        yield pl.DataFrame({"participant": codes, "time": pl.Series(minute[piece] * MINUTE_MS).cast(TIME)})


def _known(readings: Study | Frames, participants: Collection[str] | None) -> set[str]:
    everyone = set(readings.participants)
    wanted = {participants} if isinstance(participants, str) else participants
    for person in wanted or ():
        if person not in everyone:
            raise unknown("participant", person, everyone)
    return everyone if wanted is None else set(wanted)


def _spans(moments: pl.DataFrame) -> list[pl.DataFrame]:
    return moments.with_columns(_span=pl.col("time").dt.truncate(SPAN)).partition_by(
        "_span", include_key=False
    )


def _label_last(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.exclude("label"), "label")
