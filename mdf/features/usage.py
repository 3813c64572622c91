"""Features of using the phone: the screen, apps and the battery."""

import numpy as np
import polars as pl

from mdf.features.app_categories import categorise
from mdf.features.data import Data
from mdf.features.declaration import (
    AT,
    MINUTES,
    SHARE,
    Feature,
    Sensor,
    View,
    columns_of,
    count,
    first_and_last,
    mean_over_time,
    ratio,
    statistics,
)
from mdf.features.episodes import episodes
from mdf.units import HOUR_MS, MINUTE_MS

LONGEST_SCREEN_EPISODE = 6 * HOUR_MS
SHORTEST_RATE = 10 * MINUTE_MS  # levels move in steps of 1%, so a shorter episode has no rate to speak of
UNCATEGORISED = "unknown"


def _screen_episodes(data: Data) -> pl.DataFrame:
    changes = data.load("display", ["state"]).drop_nulls("state").with_columns(on=pl.col("state") == "on")
    return episodes(data, changes, longest=LONGEST_SCREEN_EPISODE, longest_repeat=HOUR_MS)


SCREEN = Sensor(
    "screen",
    "display",
    "An episode runs from the screen coming on to its next other state. One of over 6 hours has lost its "
    "end, and is left out. One that meets an outage of over an hour ends there.",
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


def _uses(data: Data) -> pl.DataFrame:
    uses = data.rows("app_events", "app", "duration").drop_nulls("app")
    # A study's batch may run on a worker, which should not read everyone's apps.
    apps = uses["app"].unique() if data.source.study else data.source.distinct("app_events", "app")
    known = categorise(apps, data.source.study)
    uses = uses.with_columns(pl.col("app").cast(pl.Enum(known["app"])))
    categories = known["category"].fill_null(UNCATEGORISED)
    categories = categories.cast(pl.Enum(categories.unique()))
    return uses.with_columns(category=categories.gather(uses["app"].to_physical()))


def _timed_uses(data: Data) -> pl.DataFrame:
    uses = data.once(_uses).drop_nulls("duration")
    return uses.with_columns(end=AT + (pl.col("duration").clip(0, 86_400) * 1000).round().cast(pl.Int64))


def _with_repeats(uses: pl.DataFrame) -> pl.DataFrame:
    """How often each use's app comes in its segment, from which variety follows by plain sums."""
    return uses.with_columns(repeats=pl.len().over(pl.col("_row") * 2**32 + pl.col("app").to_physical()))


def _app_views(per: str | None) -> list[View]:
    prefix, which = (f"{per}_{{}}_", f" of that {per}") if per else ("", "")
    repeats = pl.col("repeats")
    uses = (
        count(f"{prefix}uses", f"Uses{which}", pl.len()),
        *first_and_last(prefix.replace("{}", "{{}}") + "{}_use", f"use{which}"),
    )
    spread = (pl.len().log() - repeats.log().mean()).round(12).abs()
    variety = (
        count(f"{prefix}distinct", f"Distinct apps{which}", (1 / repeats).sum().round().cast(pl.Int64)),
        Feature(f"{prefix}entropy", "nats", f"Entropy of uses over the apps{which}", spread),
    )
    time = Feature(
        f"{prefix}minutes", "min", f"Foreground time{which}", MINUTES.sum(), zero=True, needs="duration"
    )
    lengths = () if per else statistics("use", "min", "length of a use", MINUTES)
    return [
        View(_uses, uses, per=per),
        *([] if per == "app" else [View(_uses, variety, per=per, refine=_with_repeats)]),
        View(_timed_uses, (time, *lengths), intervals=True, per=per),
    ]


APPS = Sensor(
    "apps",
    "app_events",
    "Every row of `app_events` is a use, launchers and system packages included: they have categories of "
    "their own. Each category that the data holds has columns, and so has each app chosen with `--apps`.",
    (*_app_views(None), *_app_views("category"), *_app_views("app")),
)


def _battery(data: Data) -> pl.DataFrame:
    """Samples with `drain`: the percent lost by the next one, where both are off power in one episode."""
    rows = data.rows("battery", "level", "plugged")
    follows = pl.col("end") == AT.shift(-1)
    if "rank" in rows.columns:
        follows &= pl.col("rank") == pl.col("rank").shift(-1)
    rows = rows.with_columns(follows=follows.fill_null(False))
    rows = rows.with_columns(
        loss=pl.when("follows").then(100 * (pl.col("level") - pl.col("level").shift(-1)))
    )
    if rows["plugged"].has_nulls():
        direction = pl.when(pl.col("loss") != 0).then(pl.col("loss") < 0).forward_fill().backward_fill()
        run = (~pl.col("follows")).cum_sum().shift(fill_value=0)
        rows = rows.with_columns(pl.col("plugged").fill_null(direction.over(run)))
    continues = pl.col("follows") & pl.col("plugged").eq_missing(pl.col("plugged").shift(-1))
    return rows.with_columns(continues=continues, drain=pl.when(continues & ~pl.col("plugged")).then("loss"))


def _battery_episodes(data: Data) -> pl.DataFrame:
    samples = data.once(_battery)
    last = np.flatnonzero(~samples["continues"].to_numpy())
    first = np.r_[0, last + 1][:-1]
    measured = samples["at"][last] - samples["at"][first]
    rate = 100 * (samples["level"][first] - samples["level"][last]) / (measured / HOUR_MS)
    return samples[first].select(
        "at", "plugged", end=samples["end"][last], rate=pl.when(measured >= SHORTEST_RATE).then(rate)
    )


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
    "counts as charging.",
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
            _battery,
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
