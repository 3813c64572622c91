"""One participant's phone with ContextKit, from enrolment to the last upload."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from mdf.simulator.contextkit.apps import app_logs
from mdf.simulator.contextkit.device import device_logs
from mdf.simulator.contextkit.lines import LinesByFile
from mdf.simulator.contextkit.personal import personal_logs
from mdf.simulator.contextkit.radios import on_wifi, radio_logs
from mdf.simulator.contextkit.sensors import awake_sensors, location_log, sensor_logs
from mdf.simulator.contextkit.uploads import cut_uploads, write_upload
from mdf.simulator.contextkit.weather import weather_log
from mdf.simulator.lives.calendar import DAY
from mdf.simulator.lives.habits import make_usage
from mdf.simulator.lives.itinerary import make_itinerary
from mdf.simulator.lives.people import AppInstall, SimulatedPerson
from mdf.simulator.truth import as_truth, life_tables, logging_tables, upload_tables
from mdf.simulator.world import World

BATCH_MINUTES = 3 * DAY  # of sensor statistics in memory at once; another size would give other random draws


def run_phone(
    rng: np.random.Generator, person: SimulatedPerson, world: World, folder: Path
) -> dict[str, pl.DataFrame]:
    """Write the participant's uploads into `folder`, and return their part of each file of the truth."""
    stays, encounters, exchanges = world.parts_of(person)
    itinerary = make_itinerary(rng, person, stays, world.calendar, world.town)
    usage = make_usage(rng, itinerary)
    radios, sightings = radio_logs(rng, itinerary, encounters, world.airwaves)
    logs = {
        **radios,
        **device_logs(rng, itinerary, usage),
        **app_logs(rng, itinerary, usage),
        **personal_logs(rng, itinerary, exchanges, world.people, world.calendar),
        "location.csv": location_log(rng, itinerary),
        "weather.csv": weather_log(rng, itinerary, world.weather),
    }
    if person.stopped_log:
        file, minute = person.stopped_log
        logs[file] = logs[file].filter(pl.col("minute") < minute)
    short_lines = _stack(logs)
    awake = awake_sensors(itinerary, usage.screen)

    def batches(install: AppInstall) -> Iterator[pl.DataFrame]:
        for start in range(install.start, install.end, BATCH_MINUTES):
            end = min(start + BATCH_MINUTES, install.end)
            minutes = start + np.flatnonzero(itinerary.sensing[start:end])
            if len(minutes):
                statistics = _stack(sensor_logs(rng, itinerary, usage.screen, awake, minutes))
                is_in_batch = pl.col("minute").is_between(start, end, closed="left")
                yield pl.concat([short_lines.filter(is_in_batch), statistics])

    written: list[pl.DataFrame] = []
    for install in person.installs:
        for lines in cut_uploads(batches(install), on_wifi(itinerary)):
            resend = person.resends and len(written) == 1  # only the second upload is sent twice
            written.append(write_upload(folder, install.device, lines, resend))

    tables = life_tables(itinerary, world) | logging_tables(person, sightings, usage, world.codes)
    return as_truth(person, tables | upload_tables(pl.concat(written)))


def _stack(logs: LinesByFile) -> pl.DataFrame:
    return pl.concat(lines.with_columns(file=pl.lit(file)) for file, lines in logs.items())
