"""The layout of each probe's log, and the two ways in which ContextKit writes a time."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from mdf.schema import TABLES, TIME, Table
from mdf.schema.sensors import ACTIVITIES

Finish = Callable[[pl.DataFrame], pl.DataFrame]

# Java's Date.toString(), as early builds logged it: Tue Jan 30 15:47:44 GMT+01:00 2018
JAVA_DATE = r"^\w{3} (?P<moment>\w{3} \d\d \d\d:\d\d:\d\d) (?P<zone>\S+) (?P<year>\d{4})"
# Only the abbreviations that mean one thing the world over.
ZONES = {"GMT": 0, "UTC": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "EDT": -4}
ZONES |= {"EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "JST": 9, "KST": 9}
LAST_MS = 2**47  # the year 6429; later ones overflow calendar arithmetic


@dataclass(frozen=True)
class NumberLayout:
    """A fixed row of numbers and booleans after the time. A field named `_...` is always empty."""

    fields: tuple[str, ...]


@dataclass(frozen=True)
class StatisticsLayout:
    """Fourteen statistics for each axis of the table."""


@dataclass(frozen=True)
class TextLayout:
    """Text after the time. `pattern` reads one item of a scan, or the whole of any other line."""

    pattern: str
    # Where items hold unescaped names, what a whole line ends with. Text between items is part of a name.
    ending: str | None = None
    item: str | None = None  # finds the items, if tabs do not separate them
    glued: str | None = r"(1\d{12}|\d\d \S+ 20\d\d)\t"  # another line's time, in the middle of this one


@dataclass(frozen=True)
class Probe:
    """One of the app's sensors, and how its log is read.

    `finish` turns the parsed fields into the table's columns. `last_field` matches the end of a line that is
    certainly whole, even if no newline follows it.
    """

    name: str
    file: str
    table_name: str
    layout: NumberLayout | StatisticsLayout | TextLayout
    finish: Finish = lambda rows: rows
    last_field: bytes | None = None

    @property
    def table(self) -> Table:
        return TABLES[self.table_name]


def log_time(text: pl.Series) -> pl.Series:
    """Instants from epoch milliseconds or Java dates; null where the text is neither."""
    times = text.cast(pl.Int64, strict=False).clip(-LAST_MS, LAST_MS).cast(TIME)
    if not times.has_nulls():
        return times
    rest = times.is_null().arg_true()
    offsets = {name: f"{hours:+03}:00" for name, hours in ZONES.items()}
    offset = pl.col("zone").replace(offsets).str.strip_prefix("GMT")
    dates = pl.concat_str("year", "moment", offset, separator=" ").str.to_datetime(
        "%Y %b %d %H:%M:%S %:z", time_unit="ms", time_zone="UTC", strict=False
    )
    parts = text[rest].str.extract_groups(JAVA_DATE + "$").struct.unnest()
    return times.scatter(rest, parts.select(dates).to_series())


def epoch_ms(number: pl.Expr) -> pl.Expr:
    """A secondary time, where 0 and below stand for none."""
    whole = number.cast(pl.Int64, strict=False)
    return pl.when(whole > 0).then(whole.clip(0, LAST_MS)).cast(TIME).name.keep()


def _battery(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(plugged=pl.when(pl.col("charger") >= 0).then(pl.col("charger") > 0))


def _location(rows: pl.DataFrame) -> pl.DataFrame:
    # Android reports an accuracy of 0 when it has none.
    accuracy = pl.when(pl.col("accuracy") != 0).then("accuracy")
    return rows.with_columns(accuracy, epoch_ms(pl.col("fix_time")))


def _weather(rows: pl.DataFrame) -> pl.DataFrame:
    # A missing group is written as zeros, and no real pressure is zero.
    main = pl.col("temperature", "temperature_min", "temperature_max", "humidity", "pressure")
    return rows.with_columns(
        pl.when(pl.col("code") != 0).then("code"),
        pl.when(pl.col("pressure") != 0).then(main).name.keep(),
        *(epoch_ms(pl.col(name) * 1000) for name in ("sunrise", "sunset")),
    )


def _bluetooth(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.coalesce("address", "early_address"))


def _cells(rows: pl.DataFrame) -> pl.DataFrame:
    unknown = ["-1", str(2**31 - 1)]
    # Later Androids add radio types, and a null technology would read as an empty scan.
    technology = pl.when(pl.col("technology") > 3).then(4).otherwise("technology").alias("technology")
    return rows.with_columns(technology, pl.when(~pl.col("cell").is_in(unknown)).then("cell"))


def _app_usage(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(epoch_ms(pl.col("last_used")), pl.col("foreground_time") / 1000)


def _calendar(rows: pl.DataFrame) -> pl.DataFrame:
    busy = pl.when(pl.col("series_start").is_not_null()).then(True)
    return rows.with_columns(epoch_ms(pl.col("series_start", "series_end")), busy=busy)


def _multimedia(rows: pl.DataFrame) -> pl.DataFrame:
    name = pl.col("file_name")
    is_video = name.str.contains(r"(?i)\.(mp4|3gp|3g2|mkv|webm|mov|avi|m4v)$")
    is_photo = name.str.contains(r"(?i)\.(jpe?g|png|gif|webp|hei[cf]|dng|bmp)$")
    return rows.with_columns(
        kind=pl.when(is_video).then(pl.lit("video")).when(is_photo).then(pl.lit("photo"))
    )


def _hardware(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("brand", "model").replace(["", "null"], None))


def _sms(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(incoming=pl.col("sent") == "false")


def _labels(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.rename({"time": "start"}).with_columns(log_time(rows["stop"]).alias("end"))


_BOOL, _INT, _NAME = "true|false", r"-?\d{1,10}|null", r"[^,\t\n]+"
_PACKAGE = r"(?P<app>[\w.:$/-]+)"
_MAC = "[0-9A-Fa-f]{2}(?::[0-9A-Fa-f]{2}){5}"
_BLUETOOTH = rf",(?:(?P<address>{_NAME}),(?P<major_class>{_INT}),(?P<rssi>{_INT})|(?P<early_address>{_MAC}))$"
_WIFI = (
    rf",(?P<bssid>{_NAME}),(?P<level>{_INT}),(?P<rssi>{_INT}),(?:[^,\t]*[^,\t\d])?(?P<frequency>\d+),"
    rf"(?P<connected>{_BOOL}),(?P<configured>{_BOOL})$"
)
_EVENT = rf"\t(?:{_BOOL})\t(?P<series_start>-?\d+)\t(?P<series_end>-?\d+|null)\t"
_HARDWARE = (
    "android_id",
    "wifi_address",
    "wifi_p2p_address",
    "bluetooth_address",
    "brand",
    "model",
    "imei",
    "number",
)
_AUDIO = (
    *("ringer_mode", "alarm_volume", "music_volume", "notification_volume", "ring_volume", "bluetooth_sco"),
    *("microphone_muted", "_empty", "music_active", "speaker_on", "headset_on"),
)
_LOCATION = ("latitude", "longitude", "speed", "accuracy", "altitude", "bearing", "fix_time")
_ENDS_BOOL, _ENDS_DIGIT = rb"\t(true|false)", rb"\t-?\d"

# Largest logs first, which keeps the threads evenly busy.
PROBES = (
    Probe("MotionSensors", "motion_sensors.csv", "motion", StatisticsLayout()),
    Probe("PositionSensor", "position_sensors.csv", "position", StatisticsLayout()),
    Probe("EnvironmentSensor", "environment_sensors.csv", "environment", StatisticsLayout()),
    Probe("WiFi", "wifi_scans.csv", "wifi_scans", TextLayout(_WIFI, ending=_WIFI)),
    Probe(
        "BluetoothScan",
        "bt_scan.csv",
        "bluetooth_scans",
        TextLayout(_BLUETOOTH, ending=_BLUETOOTH),
        _bluetooth,
    ),
    Probe(
        "CellInfo",
        "cells.csv",
        "cells",
        TextLayout(rf"^(?P<technology>\d{{1,2}}),(?P<cell>{_NAME}),(?P<rssi>{_INT})$"),
        _cells,
    ),
    Probe("InstalledApps", "installed_apps.csv", "installed_apps", TextLayout(f"^{_PACKAGE}$")),
    Probe(
        "AppsUsage",
        "apps_usage.csv",
        "app_usage",
        TextLayout(rf"^{_PACKAGE},(?P<last_used>-?\d+),(?P<foreground_time>-?\d+)$"),
        _app_usage,
    ),
    Probe("ActivityRecognition", "activity.csv", "activity", NumberLayout(ACTIVITIES)),
    Probe("Audio", "audio.csv", "audio", NumberLayout(_AUDIO), last_field=_ENDS_BOOL),
    Probe("Battery", "battery.csv", "battery", NumberLayout(("level", "charger")), _battery, _ENDS_DIGIT),
    Probe("Display", "display.csv", "display", NumberLayout(("state", "rotation")), last_field=_ENDS_DIGIT),
    Probe("Location", "location.csv", "location", NumberLayout(_LOCATION), _location, rb"\t\d{13}"),
    Probe(
        "Weather",
        "weather.csv",
        "weather",
        NumberLayout(tuple(TABLES["weather"].names[2:-1])),
        _weather,
        rb"\t\d{10}",
    ),
    Probe(
        "BluetoothConn",
        "bt_conn.csv",
        "bluetooth_connections",
        TextLayout(_BLUETOOTH, ending=_BLUETOOTH),
        _bluetooth,
    ),
    Probe("WiFiP2P", "wifi_p2p_scans.csv", "wifi_p2p_scans", TextLayout(r"^(?P<address>[^,\s]+)$")),
    Probe("RunningApplications", "running_apps.csv", "running_apps", TextLayout(f"^{_PACKAGE}$")),
    Probe(
        "CurrentCalendarEvents",
        "calendar_current_events.csv",
        "calendar",
        TextLayout(
            _EVENT, ending=r"\]$", item=_EVENT, glued=rf"(1\d{{12}}|\d\d \S+ 20\d\d)\t(null\t({_BOOL})\t|$)"
        ),
        _calendar,
    ),
    Probe("Multimedia", "multimedia.csv", "multimedia", TextLayout("^(?P<file_name>.+)$"), _multimedia),
    Probe(
        "HardwareInfo",
        "hardware_info.csv",
        "hardware",
        TextLayout("^" + r"\t".join(rf"(?P<{name}>[^\t]*)" for name in _HARDWARE) + "$", glued=None),
        _hardware,
    ),
    Probe(
        "Calls",
        "calls.csv",
        "calls",
        TextLayout(
            rf"^(?P<incoming>{_BOOL})\t(?P<number>[^\t]*)\t", glued=rf"(1\d{{12}}|20\d\d)\t({_BOOL})\t"
        ),
    ),
    Probe(
        "Sms",
        "sms.csv",
        "sms",
        TextLayout(
            rf"^(?P<number>[^\t]*)\t(?P<sent>{_BOOL})\t(?P<has_url>{_BOOL})\t(?P<in_contacts>{_BOOL})$",
            glued=None,
        ),
        _sms,
        _ENDS_BOOL,
    ),
    Probe(
        "Labels",
        "activities.csv",
        "labels",
        TextLayout(r"^(?P<stop>[^\t]+)\t(?P<label>[^\t]+)$", glued=None),
        _labels,
    ),
)
