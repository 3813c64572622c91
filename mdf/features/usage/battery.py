"""Features of the battery."""

import numpy as np
import polars as pl

from mdf._utils.units import HOUR_MS, MINUTE_MS
from mdf.features.data import Data
from mdf.features.declaration import (
    MINUTES,
    SHARE,
    Feature,
    Sensor,
    View,
    count,
    mean_over_time,
    ratio,
)
from mdf.study.timeline import ranges

TOP_UP = 2.5  # percent; a level that rises further off power was charged unseen
SHORTEST_RATE = 10 * MINUTE_MS  # levels move in steps of 1%, so a shorter episode has no rate to speak of


def _battery(data: Data) -> pl.DataFrame:
    """Rows with `drain`: the percent lost off power by the next one, unless the level rose."""
    rows = data.rows("battery", "level", "plugged")
    at, level = rows["at"].to_numpy(), rows["level"].to_numpy()
    follows = rows["end"].to_numpy() == np.roll(at, -1)
    if "rank" in rows.columns:
        follows &= np.diff(rows["rank"].to_numpy(), append=-1) == 0
    lost = np.diff(level, append=np.nan)
    lost *= -100
    lost[~follows] = np.nan
    rows = rows.hstack([pl.Series("follows", follows), pl.Series("loss", lost, nan_to_null=True)])
    if rows["plugged"].has_nulls():
        direction = pl.when(pl.col("loss") != 0).then(pl.col("loss") < 0).forward_fill().backward_fill()
        run = (~pl.col("follows")).cum_sum().shift(fill_value=0)
        rows = rows.with_columns(
            pl.col("plugged").fill_null(pl.when(pl.col("level").is_not_null()).then(direction.over(run)))
        )
    loss, is_off_power = pl.col("loss"), ~pl.col("plugged")
    continues = pl.col("follows") & pl.col("plugged").eq_missing(pl.col("plugged").shift(-1))
    rows, is_measured = rows.with_columns(continues=continues), pl.col("continues")
    if (on_change := data.logged_on_change("battery", rows)) is not None:
        # Such a log has a row at the moment of plugging in, so all the time before it was off power.
        rows = rows.with_columns(on_change=on_change)
        is_measured |= pl.col("follows") & pl.col("on_change")
    is_top_up = (is_off_power & (loss < -TOP_UP)).fill_null(False)
    drain = pl.when(is_measured & is_off_power & (loss >= 0)).then(loss.abs())
    return rows.with_columns(continues=pl.col("continues") & ~is_top_up, drain=drain).drop("loss")


def _samples(data: Data) -> pl.DataFrame:
    """The rows as a timer would give them. A log on change has few at a full charge, which skews a median."""
    rows = data.once(_battery)
    if "on_change" not in rows.columns:
        return rows
    at, end = rows["at"].to_numpy(), rows["end"].to_numpy()
    step = np.where(rows["on_change"].to_numpy(), MINUTE_MS, np.maximum(end - at, 1))
    row, turn = ranges(np.zeros_like(at), np.maximum(np.round((end - at) / step), 1).astype(np.int64))
    start = at[row] + turn * step[row]
    until = np.where(np.diff(row, append=-1) == 0, np.roll(start, -1), end[row])
    share = (until - start) / np.maximum(end - at, 1)[row]
    return rows[row].with_columns(at=start, end=until, drain=pl.col("drain") * pl.Series(share))


def _battery_episodes(data: Data) -> pl.DataFrame:
    rows = data.once(_battery)
    last = np.flatnonzero(~rows["continues"].to_numpy())
    first = np.r_[0, last + 1][:-1]
    drain, length = rows["drain"].to_numpy(), (rows["end"] - rows["at"]).to_numpy()
    lost, measured = (np.add.reduceat(x, first) for x in (np.nan_to_num(drain), length * ~np.isnan(drain)))
    rate = pl.when(pl.Series(measured >= SHORTEST_RATE)).then(pl.Series(lost) / pl.Series(measured / HOUR_MS))
    return rows[first].select("at", "plugged", end=rows["end"][last], rate=rate)


def _power(name: str, state: str, is_in: pl.Expr) -> tuple[Feature, ...]:
    return (
        count(f"{name}_episodes", f"Episodes {state}", is_in.sum(), needs="plugged"),
        Feature(f"{name}_minutes", "min", f"Time {state}", MINUTES.filter(is_in).sum(), needs="plugged"),
        Feature(
            f"{name}_episode_mean", "min", f"Mean length of an episode {state}", MINUTES.filter(is_in).mean()
        ),
        Feature(f"{name}_episode_max", "min", f"Longest episode {state}", MINUTES.filter(is_in).max()),
    )


_DRAIN, _LEVEL, _PLUGGED = pl.col("drain"), pl.col("level"), pl.col("plugged")
BATTERY = Sensor(
    "battery",
    "battery",
    "An episode is a run of samples on or off power, with no gap. Where `plugged` is unknown, a rising level "
    "counts as charging. A rise off power is no drain, and one of over 2 points ends the episode. A log on "
    "change counts as a sample a minute.",
    (
        View(
            _battery_episodes,
            (
                *_power("charge", "on power", _PLUGGED),
                *_power("discharge", "off power", ~_PLUGGED),
                Feature(
                    "drain_max",
                    "%/h",
                    "Fastest drain over a whole episode of 10 minutes or more",
                    pl.col("rate").filter(~_PLUGGED).max(),
                ),
            ),
            intervals=True,
        ),
        View(
            _samples,
            (
                Feature(
                    "drain_mean",
                    "%/h",
                    "Charge lost per hour off power",
                    ratio(60 * (_DRAIN * SHARE).sum(), (_DRAIN.is_not_null() * MINUTES).sum()),
                ),
                Feature("level_mean", "share", "Mean level over time", mean_over_time(_LEVEL)),
                Feature("level_min", "share", "Lowest level", _LEVEL.min()),
                Feature("level_median", "share", "Median level of the samples", _LEVEL.median()),
                Feature("level_std", "share", "Sample standard deviation of their levels", _LEVEL.std()),
            ),
            intervals=True,
        ),
    ),
)
