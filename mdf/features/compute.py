"""Features per participant and segment of local time."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from mdf._utils import cluster
from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError, unknown
from mdf._utils.names import Names, names_in
from mdf.features.catalogue import Logging, choose, columns, in_order_named, open_source, tables
from mdf.features.coverage import over_segments
from mdf.features.data import Data
from mdf.features.declaration import Custom, Sensor
from mdf.features.engine import evaluate
from mdf.features.segments import Segment, Windows, parse_segments
from mdf.features.source import Source
from mdf.study.commands import reads_study

GROUP = 50  # participants in one task of a cluster


@reads_study()
def compute_features(
    study: Any,
    segment: Names = "day",
    *,
    sensors: Names | None = None,
    only: Names | None = None,
    timezone: str | None = None,
    participants: Names | None = None,
    apps: Names = (),
    custom: Sequence[Custom] = (),
    min_coverage: float = 0.0,
    logging: Logging = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """One row per participant and segment: `participant, segment, date, start, end`, then the features.

    `study` is a study or its folder; or polars or pandas frames by table, as in `{"battery": frame}`; or one
    frame, with `sensors` naming its sensor. Frames need a `timezone`. `segment` is one or more of: day, week,
    weekdays, weekends, 30m, 1h, 3d, last7d, night=22:00-06:00, label, all. `apps` names packages that get
    columns of their own, and `custom` lists functions declared with `mdf.features.declaration.feature`.
    `only` keeps the features whose names fit, as in `screen_minutes,location_*`, and computes no others.
    Given the columns of an earlier result, it gives those again, whatever apps and sensors the data have.
    A sensor's features are null where it was not sensing, or covered less than the share `min_coverage`.
    `logging` says how tables were logged, as in `{"battery": "change"}`, in place of what mdf infers.
    `scheduler` is the address of a Dask cluster, for a study.

    These features describe: homes, own devices and sampling periods are judged from all of a participant's
    data. For a model's inputs use `join_features`. Units and definitions are in docs/feature-reference.md.
    """
    batches = feature_batches(
        study,
        segment,
        sensors=sensors,
        only=only,
        timezone=timezone,
        participants=participants,
        apps=apps,
        custom=custom,
        min_coverage=min_coverage,
        logging=logging,
        scheduler=scheduler,
        held=True,
    )
    return pl.concat(batches)


def feature_batches(
    study: Any,
    segment: Names = "day",
    *,
    sensors: Names | None = None,
    only: Names | None = None,
    timezone: str | None = None,
    participants: Names | None = None,
    apps: Names = (),
    custom: Sequence[Custom] = (),
    min_coverage: float = 0.0,
    logging: Logging = None,
    scheduler: str | None = None,
    held: bool = False,
) -> Iterator[pl.DataFrame]:
    """`compute_features` in pieces of whole participants, for a result too large to hold. One at least.

    The limit on values is for each piece, unless the caller says that all will be `held` at once.
    """
    segments = parse_segments(segment)
    check_share(min_coverage)
    source = open_source(study, sensors, timezone, logging)
    chosen = choose(source, sensors, apps, custom, only)
    order = partial(in_order_named, only)
    people = None if participants is None else _known_participants(source, participants)
    with cluster.connected(scheduler):
        if not (cluster.workers() and source.study and source.participants):
            yield from map(order, _rows(source, segments, people, chosen, min_coverage, held))
            return
        for table in tables(chosen):
            source.sizes(table)  # so that no worker has to rebuild it
        groups = cluster.shared_out(list(up_to(GROUP, sorted(people or source.participants), lambda _: 1)))
        calls = [
            (source.study.path, timezone, source.logging, segments, group, chosen, min_coverage)
            for group in groups
        ]
        yield from map(order, cluster.run_all(_rows_on_worker, calls))


def _rows_on_worker(study: Path, timezone: str | None, logging: Logging, *arguments: Any) -> pl.DataFrame:
    return pl.concat(_rows(Source(study, timezone, logging), *arguments))


def _rows(
    source: Source,
    segments: list[Segment],
    people: list[str] | None,
    chosen: list[Sensor],
    min_coverage: float,
    held: bool = True,
) -> Iterator[pl.DataFrame]:
    def compute(data: Data, cut: Windows) -> pl.DataFrame:
        return cut.table.hstack(evaluate(data, cut, chosen, min_coverage))

    return over_segments(source, segments, compute, tables(chosen), len(columns(chosen)), people, held)


def check_share(min_coverage: float) -> None:
    if not isinstance(min_coverage, int | float) or not 0 <= min_coverage <= 1:
        raise MdfError(f"The least coverage is a share from 0 to 1, not {min_coverage!r}.")


def _known_participants(source: Source, given: Names) -> list[str]:
    codes, known = names_in(given) if isinstance(given, str) else list(map(str, given)), source.participants
    if strangers := sorted(set(codes) - set(known)):
        raise unknown("participant", strangers[0], known)
    return codes
