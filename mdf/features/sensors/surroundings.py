"""Features of the participant's surroundings: light, audio settings, weather, the calendar and the camera."""

import polars as pl

from mdf.features.declaration import (
    Feature,
    FeatureGroup,
    SensorFeatures,
    any_per_scan,
    count,
    mean_over_time,
    minutes_flagged,
    minutes_when,
    rows_of,
    statistics,
)
from mdf.features.engine.sensing import SensorLogs

DARK_LUX = 10


def _light(logs: SensorLogs) -> pl.DataFrame:
    return logs.rows("environment", "light_mean").cast({"light_mean": pl.Float64})


LIGHT = SensorFeatures(
    "light",
    "environment",
    "Each sample is the mean of a burst of readings.",
    (
        FeatureGroup(_light, tuple(statistics("lux", "lx", "illuminance", pl.col("light_mean")))),
        FeatureGroup(
            _light,
            (minutes_when("dark_minutes", f"Time under {DARK_LUX} lx", pl.col("light_mean") < DARK_LUX),),
            intervals=True,
        ),
    ),
)


AUDIO = SensorFeatures(
    "audio",
    "audio",
    "Audio settings.",
    (
        FeatureGroup(
            rows_of("audio", "ringer_mode", "headset_on", "music_active", "speaker_on"),
            (
                *(
                    minutes_when(
                        f"{mode}_minutes",
                        f"Time with the ringer set to {mode}",
                        pl.col("ringer_mode") == mode,
                    )
                    for mode in ("silent", "vibrate", "normal")
                ),
                minutes_when("headset_minutes", "Time with a wired headset", pl.col("headset_on")),
                minutes_when("music_minutes", "Time with music playing", pl.col("music_active")),
                minutes_when("speaker_minutes", "Time with the speakerphone on", pl.col("speaker_on")),
            ),
            intervals=True,
        ),
    ),
)

_MEASURES = {"temperature": "°C", "humidity": "%", "pressure": "hPa", "wind_speed": "m/s", "clouds": "%"}
WEATHER = SensorFeatures(
    "weather",
    "weather",
    "The weather service's reports for the phone's position.",
    (
        FeatureGroup(
            rows_of("weather", "code", *_MEASURES),
            (
                *(
                    Feature(
                        f"{name}_mean",
                        unit,
                        f"Mean {name.replace('_', ' ')} over time",
                        mean_over_time(pl.col(name)),
                    )
                    for name, unit in _MEASURES.items()
                ),
                Feature("temperature_min", "°C", "Lowest temperature", pl.col("temperature").min()),
                Feature("temperature_max", "°C", "Highest temperature", pl.col("temperature").max()),
                minutes_when(
                    "rain_minutes", "Time with rain, drizzle or thunder", pl.col("code").is_between(200, 599)
                ),
                minutes_when("snow_minutes", "Time with snow", pl.col("code").is_between(600, 699)),
            ),
            intervals=True,
        ),
    ),
)


def _busy(logs: SensorLogs) -> pl.DataFrame:
    return any_per_scan(logs.rows("calendar", "busy"), "busy")


CALENDAR = SensorFeatures(
    "calendar",
    "calendar",
    "Someone whose calendar never held an event has nulls.",
    (FeatureGroup(_busy, (minutes_flagged("busy", "Time with an event under way"),), intervals=True),),
)
MULTIMEDIA = SensorFeatures(
    "multimedia",
    "multimedia",
    "New files from the camera.",
    (
        FeatureGroup(
            rows_of("multimedia", "kind"),
            tuple(
                count(f"{kind}s", f"{kind.capitalize()}s taken", (pl.col("kind") == kind).sum(), "kind")
                for kind in ("photo", "video")
            ),
        ),
    ),
)
