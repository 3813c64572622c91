"""A phone for each logging style: what it logs, when, and in which layout."""

import json
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import polars as pl

from mdf.simulator.lives.calendar import TIMEZONE, iso
from mdf.simulator.lives.people import SimulatedPerson
from mdf.simulator.styles import aware, plain
from mdf.simulator.styles.fixes import fixes
from mdf.simulator.styles.life import WEATHER, make_life
from mdf.simulator.styles.logger import Logger
from mdf.simulator.truth import as_truth, life_tables, with_participant
from mdf.simulator.world import World

NamedTables = dict[str, pl.DataFrame]
StyleLogs = tuple[NamedTables, NamedTables]  # plain tables, and AWARE's


def _on_a_timer(logger: Logger) -> StyleLogs:
    """ContextKit's sensors, at its periods."""
    every = logger.on_timer
    return {
        **_events(logger),
        **plain.radios(logger, bluetooth=every(1), wifi=every(4), cells=every(1)),
        "location": fixes(logger, every(5)).drop("provider"),
        "battery": plain.battery(logger, every(1)),
        "activity": plain.activity(logger, every(1)),
        "audio": logger.life.states_at(every(1), *plain.AUDIO),
        "environment": plain.light(logger, every(1)),
        "motion": plain.motion(logger, every(1)),
        "calendar": plain.calendar(logger, every(1)),
        "weather": logger.life.states_at(every(60), *WEATHER),
    }, {}


def _on_change(logger: Logger) -> StyleLogs:
    """AWARE on Android, which logs states on change and keeps timers for fixes, scans and light."""
    every = logger.on_timer
    return {
        "audio": logger.life.states_at(logger.on_change(*plain.AUDIO), *plain.AUDIO),
        "bluetooth_connections": plain.bluetooth_connections(logger),
        "hardware": plain.hardware(logger),
        "multimedia": logger.life.photos,
        "weather": logger.life.states_at(every(60), *WEATHER),
    }, {
        "locations": aware.locations(logger, fixes(logger, every(3), has_two_providers=True)),
        "screen": aware.screen(logger),
        "battery": aware.battery(logger),
        "applications_foreground": aware.foreground(logger),
        "plugin_google_activity_recognition": aware.activity(logger),
        "bluetooth": aware.bluetooth(logger, every(2)),
        **aware.wifi(logger, every(4)),
        "light": aware.light(logger, every(1)),
        "calls": aware.calls(logger),
        "messages": aware.messages(logger),
    }


def _in_bursts(logger: Logger) -> StyleLogs:
    """Beiwe's duty cycle, for every sensor that is sampled."""
    every = logger.in_bursts
    return {
        **_events(logger),
        **plain.radios(logger, bluetooth=every(20), wifi=every(20), cells=every(20)),
        "location": fixes(logger, every(2), has_two_providers=True).drop("provider"),
        "battery": plain.battery(logger, every(20)),
        "activity": plain.activity(logger, every(20)),
        "audio": logger.life.states_at(every(20), *plain.AUDIO),
        "environment": plain.light(logger, every(10)),
        "motion": plain.motion(logger, every(10)),
        "calendar": plain.calendar(logger, every(20)),
    }, {}


def _on_movement(logger: Logger) -> StyleLogs:
    """AWARE on iOS, where nothing runs on a timer."""
    return {"multimedia": logger.life.photos}, {
        "locations": aware.locations(logger, fixes(logger, logger.on_movement())),
        "screen": aware.screen(logger),
        "battery": aware.battery(logger),
        "plugin_ios_activity_recognition": aware.ios_activity(logger),
        "calls": aware.ios_calls(logger),
    }


def _events(logger: Logger) -> NamedTables:
    """The plain tables that are logged as things happen, whatever the style."""
    return {
        "display": plain.display(logger),
        "app_events": plain.app_events(logger),
        "bluetooth_connections": plain.bluetooth_connections(logger),
        "calls": logger.life.calls,
        "sms": logger.life.messages,
        "multimedia": logger.life.photos,
        "hardware": plain.hardware(logger),
    }


STYLES: dict[str, Callable[[Logger], StyleLogs]] = {
    "timer": _on_a_timer,
    "change": _on_change,
    "bursts": _in_bursts,
    "movement": _on_movement,
}


def log_life(
    rng: np.random.Generator, person: SimulatedPerson, world: World, styles: Collection[str]
) -> NamedTables:
    """A participant's part of each file, by its path: their logs in these `styles`, and the truth."""
    life = make_life(rng, person, world)
    files: NamedTables = {}
    faults = []
    device = pl.lit(person.installs[0].device).alias("device_id")
    # Each style has its own random stream, so its logs do not depend on which others are asked for.
    for (style, phone), stream in zip(STYLES.items(), rng.spawn(len(STYLES)), strict=True):
        if style in styles:
            tables, aware_tables = phone(logger := Logger(stream, life))
            files |= {f"{style}/{name}.csv": with_participant(person, rows) for name, rows in tables.items()}
            for name, rows in aware_tables.items():
                keys = pl.col("time").alias("timestamp"), device
                files[f"{style}/aware/{name}.csv"] = rows.select(*keys, pl.exclude("time"))
            faults.append(
                logger.faults.select(pl.lit(style).alias("style"), "fault", iso("start"), iso("end"))
            )
    truth = life_tables(life.itinerary, world) | life.truth() | {"faults": pl.concat(faults)}
    return files | as_truth(person, truth)


def write_recipe(folder: Path, files: Collection[Path]) -> Path:
    """Write the recipe that makes a study of a style's `files` and the online ones. Returns its path."""
    steps: list[dict[str, object]] = []
    if any(file.parent == folder / "aware" for file in files):
        steps.append({"do": "ingest", "format": "aware", "sources": ["aware"], "roster": "../roster.csv"})
    for file in files:
        if file.parent == folder:
            steps.append({"do": "import", "table": file.stem, "source": file.name})
        elif file.parent.name == "osn" and file.stem in ("posts", "reactions"):
            steps.append({"do": "import", "table": file.stem, "source": f"../osn/{file.name}"})
    steps[0]["timezone"] = TIMEZONE
    steps.append({"do": "places", "pois": "../pois.geojson", "zones": "../zones.geojson"})
    text = 'study = "study"\n' + "".join(
        "\n[[step]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in step.items())
        for step in steps
    )
    (recipe := folder / "recipe.toml").write_bytes(text.encode())
    return recipe
