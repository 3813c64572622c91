"""Logs as plain tables, with the columns that `mdf import` takes. Times are epoch milliseconds."""

import numpy as np
import polars as pl

from mdf._utils.units import SECOND_MS
from mdf.simulator.styles.life import MOVEMENTS
from mdf.simulator.styles.logger import Logger

AUDIO = ("ringer_mode", "headset_on", "music_active", "speaker_on")
HEADPHONES = "02:1b:66:00:00:01"


def activity(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    confidence = pl.Series(logger.rng.integers(60, 101, len(times)))
    rows = logger.life.states_at(times, "activity")
    return rows.select("time", **{name: (pl.col("activity") == name) * confidence for name in MOVEMENTS})


def app_events(logger: Logger) -> pl.DataFrame:
    """Uses with their durations. Some are exported again: cut short, or from their middle on."""
    uses = logger.life.app_uses
    middle = (pl.col("time") + pl.col("end")) // 2
    long = uses.filter(pl.col("end") - pl.col("time") > 10 * SECOND_MS)
    cut = long.filter(logger.pick_evenly(long.height, 20)).with_columns(end=middle)
    late = long.filter(logger.pick_evenly(long.height, 19)).with_columns(time=middle)
    logger.plant("overlapping_use", pl.concat([cut, late])["time"])
    rows = pl.concat([uses, cut, late]).sort("time", "end")
    return rows.select("time", "app", duration=(pl.col("end") - pl.col("time")) / SECOND_MS)


def battery(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    return logger.life.states_at(logger.missing_top_ups(times), "level", "plugged")


def bluetooth_connections(logger: Logger) -> pl.DataFrame:
    rows = logger.life.states_at(logger.on_change("bluetooth_connected"), "bluetooth_connected")
    return rows.select("time", address=pl.when("bluetooth_connected").then(pl.lit(HEADPHONES)))


def calendar(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    return logger.life.states_at(times, "busy").with_columns(busy=pl.when("busy").then(True))


def display(logger: Logger) -> pl.DataFrame:
    screen = logger.losing_locks()
    parts = (
        screen.select(time=edge, state=pl.lit("off" if edge == "end" else "on"), unlocked=edge == "unlock")
        for edge in screen.columns
    )
    return pl.concat(parts).drop_nulls("time").sort("time")


def hardware(logger: Logger) -> pl.DataFrame:
    """The phone's own address, by which other phones' scans become contacts."""
    return pl.DataFrame(
        {"time": logger.on_timer(60)[:1], "bluetooth_address": logger.itinerary.person.bluetooth}
    )


def light(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    return logger.life.states_at(times, "lux").rename({"lux": "light_mean"})


def motion(logger: Logger, times: np.ndarray) -> pl.DataFrame:
    means = {"x": 0.0, "y": 0.6, "z": 0.8}
    return logger.life.states_at(times, "acceleration", "shaking").select(
        "time",
        **{f"accelerometer_{axis}_mean": (pl.col("acceleration") * s).round(5) for axis, s in means.items()},
        **{f"accelerometer_{axis}_std": (pl.col("shaking") / np.sqrt(3)).round(5) for axis in means},
    )


def radios(
    logger: Logger, bluetooth: np.ndarray, wifi: np.ndarray, cells: np.ndarray
) -> dict[str, pl.DataFrame]:
    return {
        "bluetooth_scans": logger.scans("bluetooth", bluetooth).drop("connected"),
        "wifi_scans": logger.scans("wifi", wifi).rename({"address": "bssid"}),
        "cells": logger.scans("cell", cells).select("time", technology=pl.lit("lte"), cell="address"),
    }
