"""Which sensor a feature comes from, and which features give the labels away."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from mdf._utils.errors import unknown
from mdf.features.context import COLUMNS
from mdf.readers.formats.mdf_context import column_name

PLACE, TIME = "place", "time"  # two sensors that no phone logs: the fitted places, and the clock
LABEL_SOURCES = ("place_type_*", "latitude", "longitude")  # MDF's labels are worked out from location
# For each sensor, a pattern for its columns in MDF's table and in ExtraSensory.
_PUBLISHED = {
    "activity": r"in_vehicle|on_bicycle|on_foot|running|still|tilting|walking|unknown",
    "audio": r"(discrete_)?ringer_mode.*|.+_volume|"
    r"(bt_sco|headset)_connected|mic_muted|music_active|speaker_on",
    "battery": r"level|charging_.+|(discrete|lf_measurements)_battery_.+",
    "display": r"rotation|state_(4|display_.+)|discrete_app_state_.+|lf_measurements_screen_brightness",
    "time": r"morning|afternoon|evening|night|weekday|weekend|discrete_time_of_day_.+",
    "wifi": r"discrete_wifi_.+",
    "location": r"place_type_.+|latitude|longitude",
    "accelerometer": r"raw_acc_.+",
    "gyroscope": r"proc_gyro_.+",
    "magnetometer": r"raw_magnet_.+",
    "microphone": r"audio_(naive|properties)_.+",
    "calls": r"discrete_on_the_phone_.+",
    "environment": r"lf_measurements_.+",
}
# The sensor of each column of mdf's own minute context table, and of each of its categories.
_OWN = {
    name: column.sensor
    for column in COLUMNS.values()
    for name in (column.name, *(f"{column.name}_{category}" for category in column.categories))
}


def sensor_of(feature: str) -> str:
    """The sensor of a feature that mdf knows; for any other, the first word of its name."""
    published = (sensor for sensor, pattern in _PUBLISHED.items() if re.fullmatch(pattern, feature))
    return _OWN.get(feature) or next(published, feature.partition("_")[0])


def matching(features: list[str], patterns: Iterable[str], *, required: bool = False) -> list[str]:
    """The features that any pattern names, or whose sensor it names; with `required`, each must name some."""
    found: set[str] = set()
    for pattern in patterns:
        wanted = pattern.lower()
        named = {name for name in features if fnmatchcase(name.lower(), wanted) or sensor_of(name) == wanted}
        if not named and column_name(pattern) in features:  # spelt as in the header of the user's file
            named = {column_name(pattern)}
        if required and not named:
            raise unknown("sensor or feature", pattern, {*features, *map(sensor_of, features)})
        found |= named
    return [name for name in features if name in found]
