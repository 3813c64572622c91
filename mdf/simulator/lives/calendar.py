"""The study's calendar. Inside the simulator, a time is a count of minutes since the first midnight."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS

TIMEZONE = "Europe/Rome"
FIRST_DAY = date(2018, 3, 21)  # a Wednesday; the clocks go forward on the Sunday
DAY = 1440
START_MS = int(datetime.combine(FIRST_DAY, time(), ZoneInfo(TIMEZONE)).timestamp()) * 1000
THURSDAY, SATURDAY, SUNDAY = 3, 5, 6


@dataclass(frozen=True)
class Calendar:
    """Local time for every minute of the study."""

    days: int
    day: np.ndarray
    hour: np.ndarray  # fractional
    noon: list[int]  # the minute of each day's noon

    def at(self, day: int, hour: float) -> int:
        """The minute of a local hour from 03:00 on, which is after any change of the clocks."""
        return self.noon[day] + round((hour - 12) * 60)


def make_calendar(days: int) -> Calendar:
    local = pl.select(instant(pl.int_range(days * DAY + 60) * MINUTE_MS + START_MS)).to_series()
    day = (local.dt.date() - FIRST_DAY).dt.total_days().to_numpy()
    hour = local.dt.hour().to_numpy() + local.dt.minute().to_numpy() / 60
    inside = day < days
    return Calendar(days, day[inside], hour[inside], np.flatnonzero(inside & (hour == 12)).tolist())


def weekday(day: int) -> int:
    """Monday is 0."""
    return (FIRST_DAY + timedelta(days=day)).weekday()


def epoch_ms(minute: np.ndarray) -> np.ndarray:
    return START_MS + minute.astype(np.int64) * MINUTE_MS


def minute_of(times: np.ndarray) -> np.ndarray:
    """The minute in which each epoch time lies."""
    return (times - START_MS) // MINUTE_MS


def instant(milliseconds: pl.Expr) -> pl.Expr:
    return milliseconds.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(TIMEZONE)


def iso(column: str) -> pl.Expr:
    """A column of epoch milliseconds as ISO 8601 with the local offset."""
    return instant(pl.col(column)).dt.to_string("%Y-%m-%dT%H:%M:%S%.3f%:z")


def iso_span() -> list[pl.Expr]:
    """The columns `start` and `end`, in minutes, as ISO 8601 with the local offset."""
    return [
        instant(pl.col(name).cast(pl.Int64) * MINUTE_MS + START_MS).dt.to_string("%Y-%m-%dT%H:%M:%S%:z")
        for name in ("start", "end")
    ]
