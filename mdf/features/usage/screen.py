"""Features of the screen."""

import polars as pl

from mdf._utils.units import HOUR_MS
from mdf.features.data import Data
from mdf.features.declaration import (
    MINUTES,
    Feature,
    Sensor,
    View,
    columns_of,
    count,
    first_and_last,
    statistics,
)
from mdf.features.episodes import episodes, stretches

LONGEST_SCREEN_EPISODE = 6 * HOUR_MS


def screen_stretches(data: Data) -> pl.DataFrame:
    changes = data.load("display", ["state", "unlocked"]).drop_nulls("state")
    changes = changes.with_columns(on=pl.col("state") == "on")
    return stretches(data, changes, LONGEST_SCREEN_EPISODE, longest_repeat=HOUR_MS, present=data.horizon)


def _screen_episodes(data: Data) -> pl.DataFrame:
    return episodes(data.once(screen_stretches))


SCREEN = Sensor(
    "screen",
    "display",
    "An episode runs from the screen coming on, locked or not, to its next other state. One that meets a "
    "second unlock, or lasts over 6 hours, has lost its end and is left out. One ends where the phone goes "
    "off for over an hour.",
    (
        View(
            _screen_episodes,
            (
                count("episodes", "Episodes", pl.len()),
                Feature("minutes", "min", "Time with the screen on", MINUTES.sum(), zero=True),
                *statistics("episode", "min", "length of an episode", MINUTES),
                *first_and_last("{}_use", "episode"),
            ),
            intervals=True,
        ),
        View(
            columns_of("display", "unlocked"),
            (count("unlocks", "Unlocks", pl.col("unlocked").sum(), needs="unlocked"),),
        ),
    ),
)
