"""Features per participant and segment of local time."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.features.catalogue import Names, choose, columns, names_in, open_source, tables
from mdf.features.coverage import over_segments
from mdf.features.data import Data
from mdf.features.declaration import Custom
from mdf.features.engine import evaluate
from mdf.features.segments import Windows, parse_segments
from mdf.features.source import Source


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
) -> pl.DataFrame:
    """One row per participant and segment: `participant, segment, date, start, end`, then the features.

    `study` is a study or its folder; or polars or pandas frames by table, as in `{"battery": frame}`; or one
    frame, with `sensors` naming its sensor. Frames need a `timezone`. `segment` is one or more of: day, week,
    weekdays, weekends, 30m, 1h, 3d, last7d, night=22:00-06:00, label, all. `apps` names packages that get
    columns of their own, and `custom` lists functions declared with `mdf.features.declaration.feature`.
    `only` keeps the features whose names fit, as in `screen_minutes,location_*`, and computes no others.
    A sensor's features are null where it was not sensing, or covered less than the share `min_coverage`.

    These features describe: homes, own devices and sampling periods are judged from all of a participant's
    data. For a model's inputs use `join_features`. Units and definitions are in docs/feature-reference.md.
    """
    segments = parse_segments(segment)
    check_share(min_coverage)
    source = open_source(study, sensors, timezone)
    chosen = choose(source, sensors, apps, custom, only)
    people = None if participants is None else known_participants(source, participants)

    def compute(data: Data, cut: Windows) -> pl.DataFrame:
        return cut.table.hstack(evaluate(data, cut, chosen, min_coverage))

    return over_segments(source, segments, compute, tables(chosen), len(columns(chosen)), people)


def check_share(min_coverage: float) -> None:
    if not 0 <= min_coverage <= 1:
        raise MdfError(f"The least coverage is a share from 0 to 1, not {min_coverage}.")


def known_participants(source: Source, given: Names) -> list[str]:
    codes, known = names_in(given) if isinstance(given, str) else list(given), source.participants
    if strangers := sorted(set(codes) - set(known)):
        raise unknown("participant", strangers[0], known)
    return codes
