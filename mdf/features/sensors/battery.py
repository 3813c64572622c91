"""Features of the battery."""

import numpy as np
import polars as pl

from mdf._utils.units import HOUR_MS, MINUTE_MS
from mdf.features.declaration import (
    MINUTES,
    SHARE,
    Feature,
    FeatureGroup,
    SensorFeatures,
    count,
    mean_over_time,
    ratio,
)
from mdf.features.engine.sensing import SensorLogs
from mdf.study.logs.silence import after_gaps
from mdf.study.timeline import ranges

TOP_UP = 2.5  # percent; a level that rises further off power was charged unseen
SHORTEST_RATE = 10 * MINUTE_MS  # levels move in steps of 1%, so a shorter episode has no rate to speak of


def _readings(logs: SensorLogs) -> pl.DataFrame:
    """The battery's rows, with whether the next row `continues` each one's episode.

    `drain` is the percentage that was lost off power by the next row. It is null if the level rose.
    """
    rows = logs.rows("battery", "level", "plugged")
    is_followed = rows["end"].to_numpy() == np.roll(rows["at"].to_numpy(), -1)  # with no gap
    if "rank" in rows.columns:  # and by the same phone
        is_followed &= np.diff(rows["rank"].to_numpy(), append=-1) == 0
    lost = np.diff(rows["level"].to_numpy(), append=np.nan)
    lost *= -100
    lost[~is_followed] = np.nan
    rows = rows.hstack([pl.Series("is_followed", is_followed), pl.Series("loss", lost, nan_to_null=True)])
    if rows["plugged"].has_nulls():
        rows = _with_plugged_guessed(rows)

    same_state = pl.col("plugged").eq_missing(pl.col("plugged").shift(-1))
    rows = rows.with_columns(continues=pl.col("is_followed") & same_state)
    is_measured = pl.col("continues")
    if (on_change := logs.logged_on_change("battery", rows)) is not None:
        # Such a log has a row at the moment of plugging in, so all the time before that was off power.
        rows = rows.with_columns(on_change=on_change)
        is_measured |= pl.col("is_followed") & pl.col("on_change")
    loss, is_off_power = pl.col("loss"), ~pl.col("plugged")
    is_top_up = (is_off_power & (loss < -TOP_UP)).fill_null(False)
    drain = pl.when(is_measured & is_off_power & (loss >= 0)).then(loss.abs())
    return rows.with_columns(continues=pl.col("continues") & ~is_top_up, drain=drain).drop("loss")


def _with_plugged_guessed(rows: pl.DataFrame) -> pl.DataFrame:
    """Where `plugged` is unknown, take it from how the level last moved, within a run with no gap."""
    is_rising = pl.when(pl.col("loss") != 0).then(pl.col("loss") < 0).forward_fill().backward_fill()
    run = (~pl.col("is_followed")).cum_sum().shift(fill_value=0)
    guess = pl.when(pl.col("level").is_not_null()).then(is_rising.over(run))
    return rows.with_columns(pl.col("plugged").fill_null(guess))


def _samples(logs: SensorLogs) -> pl.DataFrame:
    """The rows as a timer would give them. A log on change has few at a full charge, which skews a median."""
    rows = logs.once(_readings)
    if "on_change" not in rows.columns:
        return rows
    at, end = rows["at"].to_numpy(), rows["end"].to_numpy()
    length = np.maximum(end - at, 1)
    step = np.where(rows["on_change"].to_numpy(), MINUTE_MS, length)
    samples_of_row = np.maximum(np.round((end - at) / step), 1).astype(np.int64)
    row, sample = ranges(np.zeros_like(at), samples_of_row)
    start = at[row] + sample * step[row]
    is_last_of_row = np.diff(row, append=-1) != 0
    until = np.where(is_last_of_row, end[row], np.roll(start, -1))
    share = (until - start) / length[row]
    return rows[row].with_columns(at=start, end=until, drain=pl.col("drain") * pl.Series(share))


def _episodes(logs: SensorLogs) -> pl.DataFrame:
    """Each run of rows on or off power, with its `rate` of drain in percent an hour."""
    rows = logs.once(_readings)
    last = np.flatnonzero(~rows["continues"].to_numpy())
    first = after_gaps(last)
    drain, length = rows["drain"].to_numpy(), (rows["end"] - rows["at"]).to_numpy()
    lost = np.add.reduceat(np.nan_to_num(drain), first)
    measured = np.add.reduceat(length * ~np.isnan(drain), first)
    rate = pl.when(pl.Series(measured >= SHORTEST_RATE)).then(pl.Series(lost) / pl.Series(measured / HOUR_MS))
    return rows[first].select("at", "plugged", end=rows["end"][last], rate=rate)


def _episode_features(name: str, state: str, is_in_state: pl.Expr) -> tuple[Feature, ...]:
    return (
        count(f"{name}_episodes", f"Episodes {state}", is_in_state.sum(), needs="plugged"),
        Feature(
            f"{name}_minutes", "min", f"Time {state}", MINUTES.filter(is_in_state).sum(), needs="plugged"
        ),
        Feature(
            f"{name}_episode_mean",
            "min",
            f"Mean length of an episode {state}",
            MINUTES.filter(is_in_state).mean(),
        ),
        Feature(f"{name}_episode_max", "min", f"Longest episode {state}", MINUTES.filter(is_in_state).max()),
    )


_DRAIN, _LEVEL, _PLUGGED = pl.col("drain"), pl.col("level"), pl.col("plugged")
BATTERY = SensorFeatures(
    "battery",
    "battery",
    "An episode is a run of samples on or off power, with no gap. Where `plugged` is unknown, a rising level "
    "counts as charging. A rise off power is no drain, and one of over 2 points ends the episode. A log on "
    "change counts as a sample a minute.",
    (
        FeatureGroup(
            _episodes,
            (
                *_episode_features("charge", "on power", _PLUGGED),
                *_episode_features("discharge", "off power", ~_PLUGGED),
                Feature(
                    "drain_max",
                    "%/h",
                    "Fastest drain over a whole episode of 10 minutes or more",
                    pl.col("rate").filter(~_PLUGGED).max(),
                ),
            ),
            intervals=True,
        ),
        FeatureGroup(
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
