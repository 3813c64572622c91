"""Logs as AWARE's Android and iOS clients write them. `time` is in epoch milliseconds."""

import hashlib

import numpy as np
import polars as pl

from mdf._utils.units import SECOND_MS
from mdf.simulator.lives.calendar import DAY, epoch_ms
from mdf.simulator.styles.logger import Logger

OFF, ON, LOCKED, UNLOCKED = range(4)  # of the screen
CHARGING, DISCHARGING, FULL, SHUTTING_DOWN = 2, 3, 5, -1  # of the battery
INCOMING, OUTGOING, MISSED = 1, 2, 3  # calls and messages on Android
RINGING, CONNECTED, DIALLING, ENDED = 1, 2, 3, 4  # calls on iOS
ACTIVITY_TYPES = {"in_vehicle": 0, "on_bicycle": 1, "still": 3, "walking": 7, "running": 8}
IOS_FLAGS = {
    "stationary": "still",
    "walking": "walking",
    "running": "running",
    "automotive": "in_vehicle",
    "cycling": "on_bicycle",
}
_TIME = pl.col("time")


def locations(logger: Logger, fixes: pl.DataFrame) -> pl.DataFrame:
    """The fixes, and a provider's status whenever the logger starts."""
    starts = logger.on_change("sensing")
    logger.plant("status_row", starts)
    status = pl.DataFrame({"time": starts}).with_columns(
        latitude=0.0, longitude=0.0, accuracy=0.0, provider=pl.lit("gps"), label=pl.lit("enabled")
    )
    rows = pl.concat([fixes, status], how="diagonal").sort("time", maintain_order=True)
    return rows.rename({axis: f"double_{axis}" for axis in ("latitude", "longitude")})


def screen(logger: Logger) -> pl.DataFrame:
    """The keyguard reports that it is locked when the screen lights up, and when it goes off."""
    episodes = logger.losing_locks()
    logger.plant("locked_screen", episodes["start"] + 20)
    statuses = (
        ("start", 0, ON),
        ("start", 20, LOCKED),
        ("unlock", 0, UNLOCKED),
        ("end", 0, OFF),
        ("end", 20, LOCKED),
    )
    parts = (
        episodes.select(time=pl.col(edge) + delay, screen_status=status) for edge, delay, status in statuses
    )
    return pl.concat(parts).drop_nulls().sort("time")


def battery(logger: Logger) -> pl.DataFrame:
    shutdowns = logger.shutdowns()
    times = logger.missing_top_ups(logger.on_change("level", "plugged"))
    plugged, level = pl.col("plugged"), pl.col("level")
    status = pl.when(~plugged).then(DISCHARGING).when(level < 1).then(CHARGING).otherwise(FULL)
    return logger.life.states_at(np.union1d(times, shutdowns), "level", "plugged").select(
        "time",
        battery_status=pl.when(_TIME.is_in(shutdowns)).then(SHUTTING_DOWN).otherwise(status),
        battery_level=(100 * level).round().cast(pl.Int64),
        battery_scale=100,
        battery_adaptor=plugged.cast(pl.Int64),
    )


def foreground(logger: Logger) -> pl.DataFrame:
    return logger.life.app_uses.select("time", package_name="app", is_system_app=0)


def activity(logger: Logger) -> pl.DataFrame:
    rows = logger.life.states_at(logger.on_change("activity"), "activity")
    return rows.select(
        "time",
        activity_name="activity",
        activity_type=pl.col("activity").replace_strict(ACTIVITY_TYPES),
        confidence=logger.rng.integers(40, 101, rows.height),
    )


def ios_activity(logger: Logger) -> pl.DataFrame:
    """Flags, with a confidence that is often low. A car that stops at a light is stationary too."""
    driving = np.flatnonzero(
        logger.itinerary.sensing & (logger.life.minutes["activity"] == "in_vehicle").to_numpy()
    )
    stops = epoch_ms(driving[logger.pick_evenly(len(driving), 6)]) + 20 * SECOND_MS
    logger.plant("stopped_in_vehicle", stops)
    times = np.union1d(logger.on_change("activity"), np.r_[stops, stops + 30 * SECOND_MS])
    flags = {flag: pl.col("activity") == name for flag, name in IOS_FLAGS.items()}
    flags["stationary"] |= _TIME.is_in(stops)
    return logger.life.states_at(times, "activity").select(
        "time",
        **{flag: is_set.cast(pl.Int64) for flag, is_set in flags.items()},
        unknown=0,
        confidence=logger.rng.integers(0, 3, len(times)),
    )


def bluetooth(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    """A line per device, labelled with its scan's start. On some days the radio is off for two hours."""
    days = np.arange(logger.itinerary.day[-1] + 1)
    off = epoch_ms(days[logger.pick_evenly(len(days), 3)] * DAY + 13 * 60)
    scanned = logger.without("bluetooth_off", times, off, off + 7_200 * SECOND_MS)
    disabled = pl.DataFrame({"time": np.setdiff1d(times, scanned)}).with_columns(
        bt_address=pl.lit("disabled"), bt_rssi=0, label=pl.lit("disabled")
    )
    logger.plant("status_row", disabled["time"])
    seen = logger.scans("bluetooth", scanned)
    seen = seen.select(
        time=_TIME + logger.rng.integers(100, 9_000, seen.height),
        bt_address=pl.col("address").str.to_uppercase(),
        bt_rssi=logger.rng.integers(-90, -50, seen.height),
        label=_TIME.cast(pl.String),
    )
    return pl.concat([seen, disabled], how="vertical_relaxed").sort("time", "bt_address")


def wifi(logger: Logger, times: np.ndarray) -> dict[str, pl.DataFrame]:
    """The access points in range, and in a table of its own the one that is connected."""
    seen = logger.scans("wifi", times).rename({"address": "bssid"})
    connected = seen.filter("connected").select(_TIME + 150, "bssid", mac_address=pl.lit("02:00:00:00:00:00"))
    rssi = logger.rng.integers(-90, -40, seen.height)
    return {"wifi": seen.select("time", "bssid", rssi=rssi, frequency=2437), "sensor_wifi": connected}


def light(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    return logger.life.states_at(times, "lux").rename({"lux": "double_light_lux"})


def calls(logger: Logger) -> pl.DataFrame:
    rows = logger.life.calls
    kind = pl.when("missed").then(MISSED).when("incoming").then(INCOMING).otherwise(OUTGOING)
    return rows.select("time", call_type=kind, call_duration="duration", trace=_digests(rows["number"]))


def ios_calls(logger: Logger) -> pl.DataFrame:
    """A line for each state of a call. `trace` names the call, and not the other party."""
    rows = logger.life.calls.with_columns(trace=pl.format("call-{}", "time"), call_duration=0)
    answered = _TIME + 8 * SECOND_MS
    ended = answered + (pl.col("duration") * SECOND_MS).cast(pl.Int64)
    states = [
        rows.with_columns(call_type=pl.when("incoming").then(RINGING).otherwise(DIALLING)),
        rows.filter(~pl.col("missed")).with_columns(time=answered, call_type=CONNECTED),
        rows.with_columns(time=ended, call_type=ENDED),
    ]
    return pl.concat(states).select("time", "call_type", "call_duration", "trace").sort("time", "trace")


def messages(logger: Logger) -> pl.DataFrame:
    rows = logger.life.messages
    kind = pl.when("incoming").then(INCOMING).otherwise(OUTGOING)
    return rows.select("time", message_type=kind, trace=_digests(rows["number"]))


def _digests(numbers: pl.Series) -> pl.Series:
    digests = {number: hashlib.sha1(number.encode()).hexdigest() for number in numbers.unique()}
    return numbers.replace_strict(digests, return_dtype=pl.String)
