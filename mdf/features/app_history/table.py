"""App-history features as a table, from a study or a frame of app uses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.batching import BATCH_CELLS, rows_within
from mdf._utils.errors import MdfError
from mdf.features.app_categories import task_events
from mdf.features.app_history.history import AppHistory
from mdf.features.app_history.history import moments as moment_rows
from mdf.features.app_history.kernels import APP_FEATURES, MOMENT_FEATURES
from mdf.inputs import Columns, StudyOrFrames, open_input
from mdf.schema import TIME
from mdf.study.clock import Clock
from mdf.study.commands import reads_study

KEYS = ["participant", "time"]
# A table of uses has no contexts, so the features that count uses by context are left out.
_APP_COLUMNS = [name for name in APP_FEATURES if "_context_" not in name]
_MOMENT_COLUMNS = [name for name in MOMENT_FEATURES if "_context_" not in name]
_SCHEMA = pl.Schema(
    {"participant": pl.String(), "time": TIME, "app": pl.String(), "used": pl.Boolean()}
    | dict.fromkeys([*_APP_COLUMNS, *_MOMENT_COLUMNS], pl.Float32())
)


@checks_types
@reads_study("data")
def app_history_features(
    data: StudyOrFrames,
    moments: Any = None,
    *,
    top: int = 10,
    timezone: str | None = None,
    columns: Columns = None,
) -> pl.DataFrame:
    """Describe each participant's likeliest apps at some moments, from their strictly earlier uses.

    Args:
        data: A study, or a frame of app uses with `participant`, `time` and `app`.
        moments: A frame of `participant` and `time`. The default is every instant at which an app was opened.
        top: The most apps to describe at each moment. Only apps that were used before it can be among them.
        timezone: The zone of local time and of times with no zone, unless the data give it.
        columns: The frames' own column names, by mdf's, such as `{"app": "package"}`.

    Returns:
        A row for each distinct moment and app, likeliest app first: `participant`, `time` (UTC), `app`, and
        the features of the app and of the moment. `used` says whether the app was opened at that very
        instant, so it is a target and not a feature.

    Example:
        >>> import polars as pl
        >>> times = ["2024-03-04 09:00", "2024-03-04 09:10", "2024-03-04 09:20"]
        >>> uses = pl.DataFrame({"time": times, "app": ["mail", "maps", "mail"]})
        >>> mdf.features.app_history.app_history_features(uses, timezone="UTC").select("app", "used").rows()
        [('mail', False), ('maps', False), ('mail', True)]
    """
    if top < 1:
        raise MdfError(f"The argument top takes a number of apps from 1, not {top}.")
    source = open_input(data, table="app_events", columns=columns, timezone=timezone, moments=moments)
    source.check_local_time()
    events = task_events(source.study) if source.study else source.table("app_events")
    uses = events.select(*KEYS, "app").unique().sort(pl.all()).collect()
    asked = (uses.select(KEYS) if moments is None else source.read_moments()).unique().sort(KEYS)

    uses_by_person = uses.partition_by("participant", as_dict=True)
    tables = [pl.DataFrame(schema=_SCHEMA)]
    for person, theirs in asked.partition_by("participant", as_dict=True).items():
        if person in uses_by_person:
            tables += _described(uses_by_person[person], theirs, source.clock, int(top))
    return source.restore_ids(pl.concat(tables), sort=True)


def _described(uses: pl.DataFrame, asked: pl.DataFrame, clock: Clock, top: int) -> Iterator[pl.DataFrame]:
    """The rows of one participant, in batches."""
    names = uses["app"].unique().sort()
    numbers = uses["app"].cast(pl.Enum(names)).to_physical().to_numpy()
    top = min(top, len(names))
    size = rows_within(BATCH_CELLS, top * len(_SCHEMA))
    batches = AppHistory().replay_in_batches(
        numbers, _rows(uses, clock), _rows(asked, clock), size, limit=top
    )
    opened = uses.with_columns(used=True)
    for keys, (apps, of_apps, of_moments) in zip(asked.iter_slices(size), batches, strict=True):
        moment, position = np.nonzero(apps >= 0)
        rows = keys[moment].with_columns(app=names[apps[moment, position]])
        rows = rows.join(opened, on=[*KEYS, "app"], how="left", maintain_order="left")
        yield rows.with_columns(
            pl.col("used").fill_null(False),
            *pl.DataFrame(of_apps[moment, position], APP_FEATURES, orient="row").select(_APP_COLUMNS),
            *pl.DataFrame(of_moments[moment], MOMENT_FEATURES, orient="row").select(_MOMENT_COLUMNS),
        )


def _rows(events: pl.DataFrame, clock: Clock) -> np.ndarray:
    return moment_rows(events["time"].dt.epoch("ms"), clock.local(events).dt.epoch("ms"))
