"""Features per participant and segment of local time."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from mdf._utils import cluster
from mdf._utils.arguments import checks_types
from mdf._utils.batching import batches_of
from mdf._utils.errors import unknown
from mdf._utils.names import Names, names_in
from mdf.features.declaration import SensorFeatures
from mdf.features.engine.aggregation import WHOLE_PHONE, evaluate
from mdf.features.engine.batches import over_segments
from mdf.features.engine.segments import SegmentRule, Segments, parse_rules
from mdf.features.engine.sensing import SensorLogs
from mdf.features.selection import (
    CustomFeatures,
    FeatureSelection,
    Logging,
    open_sensor_data,
    select_features,
)
from mdf.inputs import ColumnsByTable, Input, StudyInput, StudyOrFrames
from mdf.study.commands import reads_study

PEOPLE_IN_JOB = 50  # of a cluster's worker

Participants = str | Iterable[str | int] | None


@checks_types
@reads_study("data")
def compute_features(
    data: StudyOrFrames,
    segment: Names = "day",
    *,
    sensors: Names | None = None,
    only: Names | None = None,
    columns: ColumnsByTable = None,
    timezone: str | None = None,
    participants: Participants = None,
    apps: Names = (),
    custom: CustomFeatures = (),
    min_coverage: float = 0.0,
    logging: Logging = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """Compute features for each participant and segment of local time.

    These features describe: homes, own devices and sampling periods are judged from all of a participant's
    data. For a model's inputs, use `join_features` or `FeatureExtractor`.

    Args:
        data: A study or its folder; or polars or pandas frames by table, as in `{"battery": frame}`; or one
            frame, with `sensors` naming its sensor.
        segment: One or more of: day, week, weekdays, weekends, 30m, 1h, 3d, last7d, night=22:00-06:00, label
            and all.
        sensors: The sensors to describe, such as "screen,location". By default a study gets all, and frames
            get those that are given.
        only: The features to keep, as in "screen_minutes,location_*". No others are computed. Given the
            columns of an earlier result, it gives those again, whatever apps and sensors the data have.
        columns: The frames' names for mdf's columns, as in `{"participant": "user"}`.
        timezone: The zone of local time, such as "Europe/Rome". A study, or times with a zone, need none.
        participants: The participants to describe; by default, everyone.
        apps: The packages that get columns of their own.
        custom: Features of your own, declared with `mdf.features.feature`.
        min_coverage: A sensor's features are null in a segment of which it covered less than this share.
        logging: How tables were logged, as in `{"battery": "change"}`, in place of what mdf infers.
        scheduler: The address of a Dask cluster on which to work through a study.

    Returns:
        `participant, segment, date, start, end`, and then the features, whose units and definitions are in
        docs/feature-reference.md. A sensor's features are null where it was not working.

    Example:
        >>> import polars as pl
        >>> times = ["2024-01-01 09:00", "2024-01-01 09:05", "2024-01-01 20:00", "2024-01-01 20:10"]
        >>> screen = pl.DataFrame({"participant": 7, "time": times, "state": ["on", "off", "on", "off"]})
        >>> days = mdf.compute_features({"display": screen}, timezone="Europe/Rome")
        >>> days.select("participant", "date", "screen_episodes", "screen_minutes").rows()
        [(7, datetime.date(2024, 1, 1), 2, 15.0)]
    """
    rules = parse_rules(segment)
    source = open_sensor_data(data, sensors, columns=columns, timezone=timezone, logging=logging)
    selection = select_features(source, sensors, only, apps, custom, min_coverage)
    return pl.concat(_batches(source, rules, selection, participants, scheduler, keeps_all=True))


@checks_types
def feature_batches(
    data: StudyOrFrames,
    segment: Names = "day",
    *,
    sensors: Names | None = None,
    only: Names | None = None,
    columns: ColumnsByTable = None,
    timezone: str | None = None,
    participants: Participants = None,
    apps: Names = (),
    custom: CustomFeatures = (),
    min_coverage: float = 0.0,
    logging: Logging = None,
    scheduler: str | None = None,
) -> Iterator[pl.DataFrame]:
    """Compute the rows of `compute_features` in batches of whole participants, if they are too many to hold.

    Args:
        data: A study or its folder, frames by table, or one frame.
        segment: One or more ways to cut local time, such as "day" or "30m".
        sensors: The sensors to describe.
        only: The features to keep.
        columns: The frames' names for mdf's columns.
        timezone: The zone of local time.
        participants: The participants to describe.
        apps: The packages that get columns of their own.
        custom: Features of your own.
        min_coverage: The share of a segment that a sensor has to cover.
        logging: How tables were logged.
        scheduler: The address of a Dask cluster.

    Returns:
        One or more frames, each within the limit of 200 million values. `write_pieces` writes them as one
        file.

    Example:
        >>> batch = next(mdf.features.feature_batches("study", "30m", only="screen_minutes"))
        >>> batch.columns[:5], batch.columns[-1]
        (['participant', 'segment', 'date', 'start', 'end'], 'screen_minutes')
    """
    rules = parse_rules(segment)
    source = open_sensor_data(data, sensors, columns=columns, timezone=timezone, logging=logging)
    selection = select_features(source, sensors, only, apps, custom, min_coverage)
    return _batches(source, rules, selection, participants, scheduler, keeps_all=False)


def _batches(
    source: Input,
    rules: list[SegmentRule],
    selection: FeatureSelection,
    participants: Participants,
    scheduler: str | None,
    keeps_all: bool,
) -> Iterator[pl.DataFrame]:
    people = None if participants is None else _known_participants(source, participants)
    with cluster.connected(scheduler):
        if not (cluster.workers() and source.study and source.participants):
            yield from _compute(source, rules, selection, people, keeps_all)
            return
        for table in selection.tables:
            source.has(table)  # brings a derived table up to date, so that no worker has to
        jobs = cluster.shared_out(list(batches_of(sorted(people or source.participants), PEOPLE_IN_JOB)))
        calls = [
            (source.study.path, source.clock.zone, source.logging, rules, selection, job) for job in jobs
        ]
        yield from cluster.run_all(_compute_on_worker, calls)


def _compute_on_worker(
    study: Path, timezone: str | None, logging: Mapping[str, str], *arguments: Any
) -> pl.DataFrame:
    return pl.concat(_compute(StudyInput(study, timezone, logging), *arguments))


def _compute(
    source: Input,
    rules: list[SegmentRule],
    selection: FeatureSelection,
    participants: list[str] | None,
    keeps_all: bool = True,
) -> Iterator[pl.DataFrame]:
    def turn(sensor: SensorFeatures) -> int:
        if not source.schema(sensor.table).period:
            return 2
        return 1 if sensor.table == "location" or sensor.tables - {sensor.table} else 0

    # Stays and logs of events need to know when the phone was on. Reading a sampled table for its own
    # features notes that on the way, so the sensors that need nothing else go first, and are read only once.
    sensors = [*sorted(selection.sensors, key=turn), WHOLE_PHONE]

    def compute(logs: SensorLogs, segments: Segments) -> pl.DataFrame:
        by_sensor = {sensor: evaluate(logs, segments, sensor, selection.min_coverage) for sensor in sensors}
        return source.restore_ids(segments.table.hstack(selection.assemble(by_sensor)), sort=True)

    return over_segments(
        source,
        rules,
        compute,
        tables=selection.tables,
        width=len(selection.columns),
        participants=participants,
        keeps_all=keeps_all,
    )


def _known_participants(source: Input, given: str | Iterable[str | int]) -> list[str]:
    codes = names_in(given) if isinstance(given, str) else list(map(str, given))
    if missing := sorted(set(codes) - set(source.participants)):
        raise unknown("participant", missing[0], source.participants)
    return codes
