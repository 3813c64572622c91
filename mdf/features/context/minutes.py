"""The context table: a row for each minute in which a phone was sensing."""

from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.batching import LARGE_BATCH_ROWS, batch_slices
from mdf._utils.errors import unknown
from mdf._utils.files import PathLike
from mdf._utils.units import MINUTE_MS
from mdf.features.context.columns import SENSORS
from mdf.features.context.lookup import ContextLookup, with_label
from mdf.features.pieces import write_pieces
from mdf.inputs import MOMENTS, Columns, Input, StudyOrFrames, open_input
from mdf.schema import TABLES, TIME
from mdf.study.commands import reads_study
from mdf.study.logs.hindsight import SAMPLED, Logs
from mdf.study.logs.styles import TIMER
from mdf.study.study import StudyLike, open_study
from mdf.study.timeline import Spans, Timeline, ranges

if TYPE_CHECKING:
    from mdf.places import PlaceModel

BATCH_MINUTES = 250_000
# For how many milliseconds a row of each table shows that the phone is sensing.
# Hourly logs say too little of any one minute, and `contacts` repeats the scans.
HEARTBEATS = {
    "app_events": MINUTE_MS,
    "display": MINUTE_MS,
    **{
        name: 1000 * period + MINUTE_MS
        for name in sorted({"running_apps", *(sensor.table for sensor in SENSORS.values() if sensor.table)})
        if (period := TABLES[name].period) and period < 3600
    },
}


@checks_types
@reads_study("data")
def context_table(
    data: StudyOrFrames,
    *,
    participants: Collection[str | int] | None = None,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
    timezone: str | None = None,
    columns: Columns = None,
    labelled_only: bool = False,
) -> pl.DataFrame:
    """Make a table of the context at the start of every minute in which a phone was sensing.

    It follows section 5.2.1 of Campana and Delmastro (2021), except that no value is later than its minute,
    and a minute outside every label's interval has no label, where the paper takes the closest.

    Args:
        data: A study, or frames by table name.
        participants: Whose minutes to give. The default is everyone's.
        sensors: Names from `SENSORS`, which fix the columns. By default, those that have data.
        tolerances: For how long a reading holds, by sensor name. This replaces the logging style's limit.
        logging: The logging style by table name, such as `{"battery": "change"}`. By default it is inferred.
        places: A place model that was fitted on earlier days. It adds the sensor `place`.
        timezone: The zone of local time and of times with no zone, unless the data give it.
        columns: The frames' own column names, by mdf's, such as `{"participant": "user"}`.
        labelled_only: Keep only the minutes that have a label.

    Returns:
        `participant`, `time` (UTC), the sensors' `COLUMNS` and `label`, in order of participant and time.

    Example:
        >>> mdf.context_table("study", sensors=["battery"]).columns
        ['participant', 'time', 'battery_level', 'plugged', 'charger', 'label']
    """
    source = open_input(data, columns=columns, timezone=timezone, logging=logging)
    lookup = ContextLookup.of(source, sensors, tolerances, places)
    return source.restore_ids(pl.concat(_batches(lookup, participants, labelled_only)), sort=True)


@checks_types
def context_batches(
    data: StudyOrFrames,
    *,
    participants: Collection[str | int] | None = None,
    sensors: Collection[str] | None = None,
    tolerances: Mapping[str, timedelta] | None = None,
    logging: Mapping[str, str] | None = None,
    places: "PlaceModel | None" = None,
    timezone: str | None = None,
    columns: Columns = None,
    labelled_only: bool = False,
) -> Iterator[pl.DataFrame]:
    """Make the context table a batch at a time, for a study that is too large to hold.

    Args:
        data: A study, or frames by table name.
        participants: As in `context_table`.
        sensors: As in `context_table`.
        tolerances: As in `context_table`.
        logging: As in `context_table`.
        places: As in `context_table`.
        timezone: As in `context_table`.
        columns: As in `context_table`.
        labelled_only: As in `context_table`.

    Yields:
        Frames of at most 250,000 rows, with each participant's minutes in order. The first is empty.

    Example:
        >>> batches = mdf.features.context.context_batches("study", sensors=["light"])
        >>> next(batches).columns
        ['participant', 'time', 'light', 'label']
    """
    source = open_input(data, columns=columns, timezone=timezone, logging=logging)
    lookup = ContextLookup.of(source, sensors, tolerances, places)
    yield from map(source.restore_ids, _batches(lookup, participants, labelled_only))


@checks_types
@reads_study()
def write_context_table(
    study: StudyLike,
    out: PathLike,
    *,
    participants: Collection[str] | None = None,
    sensors: Collection[str] | None = None,
) -> int:
    """Write a study's context table to a file, in bounded memory. This is `mdf context`.

    Args:
        study: A study or its folder.
        out: A .csv or .parquet file.
        participants: Whose minutes to write. The default is everyone's.
        sensors: Names from `SENSORS`, which fix the columns. By default, those that have data.

    Returns:
        The number of rows.

    Example:
        >>> mdf.features.context.write_context_table("study", "minutes.csv", sensors=["time"]) > 0
        True
    """
    opened = open_study(study)
    batches = context_batches(opened, participants=participants, sensors=sensors)
    rows, _ = write_pieces(batches, out, opened.clock())
    return rows


def _batches(
    lookup: ContextLookup, participants: Collection[str | int] | None, labelled_only: bool
) -> Iterator[pl.DataFrame]:
    def described(minutes: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
        minutes = with_label(minutes, labels)
        rows = lookup.at_batch(minutes.drop_nulls("label") if labelled_only else minutes)
        return rows.select(pl.exclude("label"), "label")

    source = lookup.source
    wanted = _wanted(source, participants)
    yield described(MOMENTS.empty(), TABLES["labels"].empty())  # so that a table of no rows has its columns
    for batch in source.batches(*HEARTBEATS):
        if people := [code for code in batch if code in wanted]:
            labels = source.table("labels", people).collect()
            for minutes in _sensing_minutes(source, people):
                yield described(minutes, labels)


def _sensing_minutes(source: Input, participants: list[str]) -> Iterator[pl.DataFrame]:
    """The minutes that begin soon after a reading, or in a silence that the logging style explains."""
    logs = Logs(source, participants)
    sensing, most_rows = Spans.union(), 1
    for table in filter(source.has, HEARTBEATS):
        rows = logs.ranked(table, ())
        at, most_rows = rows["at"].to_numpy(), max(most_rows, rows.height)
        sensing = Spans.union(sensing, Spans.of(at, at + HEARTBEATS[table]))
        if table in SAMPLED:
            known, _ = logs.sampled(table, rows)
            if any(
                style != TIMER for phones in logs.styles(table, rows).values() for style in phones.values()
            ):
                sensing = Spans.union(sensing, known)
    sensing = Spans.union(sensing, logs.held("display"))

    first_minute, end_minute = (
        (Timeline.time(edge) + MINUTE_MS - 1) // MINUTE_MS for edge in (sensing.start, sensing.end)
    )
    span, minute = ranges(first_minute, end_minute)
    if not len(minute):
        return
    size = min(BATCH_MINUTES, len(minute) * LARGE_BATCH_ROWS // most_rows + 1)  # fewer if readings are dense
    for batch in batch_slices(len(minute), size):
        codes = pl.Series(participants).gather(Timeline.person(sensing.start[span[batch]]))
        yield pl.DataFrame({"participant": codes, "time": pl.Series(minute[batch] * MINUTE_MS).cast(TIME)})


def _wanted(source: Input, participants: Collection[str | int] | None) -> set[str]:
    everyone = set(source.participants)
    if participants is None:
        return everyone
    codes = [participants] if isinstance(participants, str) else [str(code) for code in participants]
    for code in codes:
        if code not in everyone:
            raise unknown("participant", code, everyone)
    return set(codes)
