"""Features of the participant's movement and surroundings."""

import polars as pl

from mdf.features.data import Data
from mdf.features.declaration import (
    AT,
    MINUTES,
    Feature,
    Sensor,
    View,
    columns_of,
    count,
    mean_over_time,
    minutes_when,
    statistics,
)
from mdf.features.radios import minutes_flagged

ACTIVITIES = {
    "still": ("still",),
    "on_foot": ("on_foot", "walking", "running"),
    "cycling": ("on_bicycle",),
    "in_vehicle": ("in_vehicle",),
}
DARK_LUX = 10


def _greatest(amounts: dict[str, pl.Expr]) -> pl.Expr:
    """The name of the greatest positive amount; of equal ones, the first."""
    top = pl.max_horizontal(amounts.values())
    names = pl.Enum(list(amounts))
    return pl.coalesce(
        pl.when((amount == top) & (top > 0)).then(pl.lit(name, names)) for name, amount in amounts.items()
    )


def _activities(data: Data) -> pl.DataFrame:
    # Of equally likely activities the first counts, and a car that has stopped is both driven and still.
    classes = {"in_vehicle": (), "cycling": ()} | ACTIVITIES | {"unknown": ("unknown", "tilting")}
    rows = data.rows("activity", *(column for columns in classes.values() for column in columns))
    rows = rows.with_columns(**{name: pl.max_horizontal(columns) for name, columns in classes.items()})
    rows = rows.select("at", "end", activity=_greatest({name: pl.col(name) for name in classes}))
    rows = rows.with_columns(run=(pl.col("end").shift() != AT).fill_null(True).cum_sum())
    known = pl.when(pl.col("activity") != "unknown")
    is_change = (known.then("activity") != known.then("activity").forward_fill().shift()) & (
        pl.col("run") == known.then("run").forward_fill().shift()
    )
    return rows.with_columns(is_change=is_change)


_ACTIVITY = pl.col("activity")
ACTIVITY = Sensor(
    "activity",
    "activity",
    "A sample's activity is the one with the highest confidence; none if that is `unknown` or `tilting`. "
    "Walking and running are on foot. A vehicle or a bicycle wins a tie.",
    (
        View(
            _activities,
            (
                *(
                    minutes_when(f"{name}_minutes", f"Time {name.replace('_', ' ')}", _ACTIVITY.eq(name))
                    for name in ACTIVITIES
                ),
                Feature(
                    "commonest",
                    "name",
                    "The activity with most time",
                    _greatest({name: ((_ACTIVITY.eq(name)) * MINUTES).sum() for name in ACTIVITIES}).cast(
                        pl.String
                    ),
                ),
            ),
            intervals=True,
        ),
        View(
            _activities,
            (
                count(
                    "changes",
                    "Changes of activity with no gap between",
                    pl.col("is_change").sum(),
                    "activity",
                ),
            ),
        ),
    ),
)


def _light(data: Data) -> pl.DataFrame:
    return data.rows("environment", "light_mean").cast({"light_mean": pl.Float64})


LIGHT = Sensor(
    "light",
    "environment",
    "Each sample is the mean of a burst of readings.",
    (
        View(_light, tuple(statistics("lux", "lx", "illuminance", pl.col("light_mean")))),
        View(
            _light,
            (minutes_when("dark_minutes", f"Time under {DARK_LUX} lx", pl.col("light_mean") < DARK_LUX),),
            intervals=True,
        ),
    ),
)


def _acceleration(data: Data) -> pl.DataFrame:
    axes = {kind: [f"accelerometer_{axis}_{kind}" for axis in "xyz"] for kind in ("mean", "std")}
    x, y, z = ({kind: pl.col(names[i]).cast(pl.Float64) for kind, names in axes.items()} for i in range(3))
    rows = data.rows("motion", *axes["mean"], *axes["std"])
    return rows.select("at", **{kind: (x[kind] ** 2 + y[kind] ** 2 + z[kind] ** 2).sqrt() for kind in axes})


MOTION = Sensor(
    "motion",
    "motion",
    "Of each accelerometer burst: acceleration is the length of its mean vector, gravity included; shaking "
    "is the root of the three axes' summed variances.",
    (
        View(
            _acceleration,
            (
                *statistics("acceleration", "m/s²", "acceleration", pl.col("mean")),
                *statistics("shaking", "m/s²", "shaking", pl.col("std")),
            ),
        ),
    ),
)
AUDIO = Sensor(
    "audio",
    "audio",
    "Audio settings.",
    (
        View(
            columns_of("audio", "ringer_mode", "headset_on", "music_active", "speaker_on"),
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
WEATHER = Sensor(
    "weather",
    "weather",
    "The weather service's reports for the phone's position.",
    (
        View(
            columns_of("weather", "code", *_MEASURES),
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
CALENDAR = Sensor(
    "calendar",
    "calendar",
    "Someone whose calendar never held an event has nulls.",
    (minutes_flagged("calendar", "busy", "Time with an event under way"),),
)
MULTIMEDIA = Sensor(
    "multimedia",
    "multimedia",
    "New files from the camera.",
    (
        View(
            columns_of("multimedia", "kind"),
            tuple(
                count(f"{kind}s", f"{kind.capitalize()}s taken", (pl.col("kind") == kind).sum(), "kind")
                for kind in ("photo", "video")
            ),
        ),
    ),
)
