"""App uses from the running-apps logs."""

from typing import Any

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.study.derived.derivation import STEP_ROWS
from mdf.study.writing.writer import Writer

WINDOW_MS = 5 * MINUTE_MS
JITTER_MS = 5_000  # lines on a 5-minute timer come a moment early as often as late


def app_events(running_apps: pl.DataFrame) -> pl.DataFrame:
    """One row per use. A line covers the past 5 minutes, so an app counts again only a whole window later."""
    keys = ["participant", "device", "app"]
    seen = running_apps.drop_nulls("app").sort(*keys, "time")
    times = seen["time"].dt.epoch("ms").to_numpy()
    is_first = seen.select(pl.struct(keys).is_first_distinct()).to_series().to_numpy()
    counts = is_first | (np.diff(times, prepend=0) >= WINDOW_MS - JITTER_MS)
    # Whether a quick repeat counts depends on the last one that did, so those are walked in order.
    last_counted = 0
    for row in np.flatnonzero(~counts).tolist():
        if counts[row - 1]:
            last_counted = times[row - 1]
        counts[row] = times[row] - last_counted >= WINDOW_MS - JITTER_MS
    return seen.filter(counts)


def build(writer: Writer, settings: dict[str, Any]) -> None:
    for participants in writer.batches("running_apps", rows=STEP_ROWS):
        uses = app_events(writer.table("running_apps", participants).collect())
        writer.replace("app_events", uses, participants, derived=True)
