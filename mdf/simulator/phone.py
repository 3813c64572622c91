"""One participant from start to end: their timeline, their logs, their uploads and the truth about them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from mdf.simulator.clock import DAY
from mdf.simulator.habits import make_usage
from mdf.simulator.people import Install, Person
from mdf.simulator.probes.apps import app_logs
from mdf.simulator.probes.device import device_logs
from mdf.simulator.probes.lines import Logs
from mdf.simulator.probes.outdoors import location_log, weather_log
from mdf.simulator.probes.personal import personal_logs
from mdf.simulator.probes.radios import on_wifi, radio_logs
from mdf.simulator.probes.sensors import awake_sensors, sensor_logs
from mdf.simulator.timeline import make_timeline
from mdf.simulator.truth import as_truth, life_tables, logging_tables, upload_tables
from mdf.simulator.uploads import cut_uploads, write_upload
from mdf.simulator.world import World

BLOCK = 3 * DAY  # minutes of sensor statistics that are held at once


def run_phone(
    rng: np.random.Generator, person: Person, world: World, folder: Path
) -> dict[str, pl.DataFrame]:
    """Write the participant's uploads into `folder`, and return their part of each file of the truth."""
    stays, encounters, exchanges = world.parts_of(person)
    timeline = make_timeline(rng, person, stays, world.clock, world.town)
    usage = make_usage(rng, timeline)
    radios, sightings = radio_logs(rng, timeline, encounters, world.airwaves)
    logs = {
        **radios,
        **device_logs(rng, timeline, usage),
        **app_logs(rng, timeline, usage),
        **personal_logs(rng, timeline, exchanges, world.people, world.clock),
        "location.csv": location_log(rng, timeline),
        "weather.csv": weather_log(rng, timeline, world.weather),
    }
    if person.stopped_log:
        file, minute = person.stopped_log
        logs[file] = logs[file].filter(pl.col("minute") < minute)
    narrow = _stack(logs)
    awake = awake_sensors(timeline, usage.screen)

    def blocks(install: Install) -> Iterator[pl.DataFrame]:
        for start in range(install.start, install.end, BLOCK):
            end = min(start + BLOCK, install.end)
            minutes = start + np.flatnonzero(timeline.sensing[start:end])
            if len(minutes):
                wide = _stack(sensor_logs(rng, timeline, usage.screen, awake, minutes))
                yield pl.concat([narrow.filter(pl.col("minute").is_between(start, end, closed="left")), wide])

    written: list[pl.DataFrame] = []
    for install in person.installs:
        for lines in cut_uploads(blocks(install), on_wifi(timeline)):
            written.append(write_upload(folder, install.device, lines, person.resends and len(written) == 1))

    tables = life_tables(timeline, world) | logging_tables(person, sightings, usage, world.codes)
    return as_truth(person, tables | upload_tables(pl.concat(written)))


def _stack(logs: Logs) -> pl.DataFrame:
    return pl.concat(lines.with_columns(file=pl.lit(file)) for file, lines in logs.items())
