"""Deriving `app_events`, one row for each use of an app, from the logs of running apps."""

from typing import Any

import numpy as np
import polars as pl

from mdf._utils.batching import SMALL_BATCH_ROWS
from mdf._utils.units import MINUTE_MS
from mdf.study.writing.writer import Writer

WINDOW_MS = 5 * MINUTE_MS
JITTER_MS = 5_000  # lines on a 5-minute timer come a moment early as often as late


def app_events(running_apps: pl.DataFrame) -> pl.DataFrame:
    """One row per use. A line covers the past 5 minutes, so an app counts again only a whole window later."""
    keys = ["participant", "device", "app"]
    seen = running_apps.drop_nulls("app").sort(*keys, "time")
    times = seen["time"].dt.epoch("ms").to_numpy()
    is_first = seen.select(pl.struct(keys).is_first_distinct()).to_series().to_numpy()
    is_use = is_first | (np.diff(times, prepend=0) >= WINDOW_MS - JITTER_MS)
    # Whether a quick repeat counts depends on the last one that did, so those are walked in order.
    last_use = 0
    for row in np.flatnonzero(~is_use).tolist():
        if is_use[row - 1]:
            last_use = times[row - 1]
        is_use[row] = times[row] - last_use >= WINDOW_MS - JITTER_MS
    return seen.filter(is_use)


def build(writer: Writer, settings: dict[str, Any]) -> None:
    """Derive the table for everyone. Small batches keep this from setting an ingest's peak memory."""
    for participants in writer.batches("running_apps", rows=SMALL_BATCH_ROWS):
        uses = app_events(writer.table("running_apps", participants).collect())
        writer.replace("app_events", uses, participants, derived=True)
