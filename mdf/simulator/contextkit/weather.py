"""The weather, which is the same for everyone, and the probe that logs it."""

import numpy as np
import polars as pl

from mdf.simulator.contextkit.lines import log
from mdf.simulator.lives.calendar import FIRST_DAY, START_MS, Calendar
from mdf.simulator.lives.itinerary import Itinerary, timestamps


def make_weather(rng: np.random.Generator, calendar: Calendar) -> list[np.ndarray]:
    """The fields of weather.csv for each hour of the study, the same for everyone."""
    day, hour = calendar.day[::60], calendar.hour[::60]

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


def weather_log(rng: np.random.Generator, itinerary: Itinerary, weather: list[np.ndarray]) -> pl.DataFrame:
    minutes = itinerary.ticks(60)
    return log(minutes, timestamps(rng, minutes), *(field[minutes // 60] for field in weather))
