"""Probes of app use."""

import numpy as np
import polars as pl

from mdf.simulator.contextkit.lines import LinesByFile, join, log, scan
from mdf.simulator.lives.habits import PhoneUse
from mdf.simulator.lives.itinerary import Itinerary, timestamps

WINDOW = 5  # minutes that a line of running_apps.csv looks back


def app_logs(rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse) -> LinesByFile:
    hours = itinerary.ticks(60)
    installed = log(hours, timestamps(rng, hours), "\t".join(usage.installed))
    return {
        "running_apps.csv": _running(rng, itinerary, usage),
        "apps_usage.csv": _statistics(rng, itinerary, usage),
        "installed_apps.csv": installed.with_columns(rows=pl.lit(len(usage.installed), pl.Int64)),
    }


def _running(rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse) -> pl.DataFrame:
    minutes = itinerary.ticks(WINDOW)
    reported = usage.minute - itinerary.uptime[usage.minute] % WINDOW + WINDOW
    minute, app = rng.permutation(np.unique(np.column_stack([reported, usage.app]), axis=0)).T
    return scan(minutes, timestamps(rng, minutes), (minute, usage.installed.gather(app)))


def _statistics(rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse) -> pl.DataFrame:
    """Android keeps a bucket a day, so a package used both yesterday and today is listed twice."""
    minutes = itinerary.ticks(60)
    uses = pl.DataFrame(
        {
            "day": itinerary.day[usage.minute],
            "used": usage.minute,
            "app": usage.installed.gather(usage.app),
            "time": usage.time,
            "foreground": rng.integers(5_000, 55_000, len(usage.time)),
        }
    )
    buckets = pl.concat(
        pl.DataFrame({"minute": minutes, "day": itinerary.day[minutes] - ago}) for ago in (0, 1)
    )
    totals = (
        buckets.join(uses, on="day")
        .filter(pl.col("used") < pl.col("minute"))
        .group_by("minute", "day", "app")
        .agg(pl.col("time").max(), pl.col("foreground").sum())
        .sort("minute", "day", "app")
    )
    items = join(",", totals["app"], totals["time"], totals["foreground"])
    return scan(minutes, timestamps(rng, minutes), (totals["minute"].to_numpy(), items))
