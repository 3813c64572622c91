"""Probes of location and weather."""

import numpy as np
import polars as pl

from mdf.simulator.clock import FIRST_DAY, START_MS, Clock
from mdf.simulator.probes.lines import log
from mdf.simulator.timeline import TRAVELLING, Timeline, stamps
from mdf.simulator.town import degrees

JUMP_CHANCE = 0.004
LOST_FIX_CHANCE = 0.006  # for each line, that the receiver gets no new fix for a while


def location_log(rng: np.random.Generator, timeline: Timeline) -> pl.DataFrame:
    minutes = timeline.ticks(5)
    count, times = len(minutes), stamps(rng, minutes)
    moving = timeline.place[minutes] == TRAVELLING
    accuracy = rng.lognormal(np.where(moving, 2.1, 2.9), 0.4)
    error = rng.normal(0, accuracy / 1.5, (2, count))  # Android's accuracy is the 68% radius
    # A jump is a fix from a far cell tower. Half of them admit to their error.
    jump = rng.random(count) < JUMP_CHANCE
    error[:, jump] = rng.normal(0, 4000, (2, jump.sum()))
    accuracy[jump & (rng.random(count) < 0.5)] = 1800
    latitude, longitude = degrees(timeline.east[minutes] + error[0], timeline.north[minutes] + error[1])
    ahead = np.minimum(minutes + 1, len(timeline) - 1)
    heading = np.arctan2(*(axis[ahead] - axis[minutes] for axis in (timeline.east, timeline.north)))
    fields = (
        latitude.round(7),
        longitude.round(7),
        (timeline.speed[minutes] * rng.uniform(0.7, 1.3, count)).astype(np.float32),
        accuracy.round(3).astype(np.float32),
        np.where(moving, rng.normal(55, 6, count), 0),
        (np.degrees(heading) % 360).astype(np.float32),
        times - rng.integers(200, 20_000, count),
    )

    stale = timeline.asleep[minutes] & (rng.random(count) < 0.4)
    for first in np.flatnonzero(rng.random(count) < LOST_FIX_CHANCE):
        stale[first : first + rng.geometric(1 / 10)] = True
    last_known = np.maximum.accumulate(np.where(stale, 0, np.arange(count)))
    return log(minutes, times, *(field[last_known] for field in fields))


def make_weather(rng: np.random.Generator, clock: Clock) -> list[np.ndarray]:
    """The fields of weather.csv for each hour of the study, the same for everyone."""
    day, hour = clock.day[::60], clock.hour[::60]

    def drift() -> np.ndarray:
        return np.interp(np.arange(len(day)) / 18, np.arange(len(day)), rng.normal(size=len(day)))

    season = -np.cos(2 * np.pi * (FIRST_DAY.timetuple().tm_yday + day + 10) / 365)
    warmth = 14 + 9 * season + 4 * np.cos(2 * np.pi * (hour - 15) / 24) + 2 * drift()
    clouds = (45 + 40 * drift()).clip(0, 100).astype(int)
    rain = ((clouds - 85) / 6).clip(0)
    code = np.select([rain > 0, clouds > 50, clouds > 25, clouds > 10], [500, 803, 802, 801], 800)
    solar_noon = START_MS // 1000 + day * 86_400 + 12 * 3600 + 20 * 60
    half_day = ((6.1 + 1.6 * season) * 3600).astype(int)
    return [
        code,
        *(warmth.round(2), np.floor(warmth - 1), np.ceil(warmth + 1)),
        *(55 + clouds * 2 // 5, (1014 + 6 * drift()).astype(int)),
        *(abs(3 * drift()).round(1), (200 + 90 * drift()).astype(int) % 360),
        clouds,
        np.where(rain > 0, rain.round(2).astype(str), "0"),
        np.full(len(day), "0"),
        *(solar_noon - half_day, solar_noon + half_day),
    ]


def weather_log(rng: np.random.Generator, timeline: Timeline, weather: list[np.ndarray]) -> pl.DataFrame:
    minutes = timeline.ticks(60)
    return log(minutes, stamps(rng, minutes), *(field[minutes // 60] for field in weather))
