"""Checks the request, builds the shared world and runs every participant's phone."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np
import polars as pl

from mdf.errors import MdfError
from mdf.files import is_empty
from mdf.progress import progress
from mdf.simulator.clock import TIMEZONE, make_clock
from mdf.simulator.maps import write_pois, write_zones
from mdf.simulator.people import Person, community_count, home_count, make_people
from mdf.simulator.phone import World, run_phone
from mdf.simulator.probes.outdoors import make_weather
from mdf.simulator.probes.radios import make_airwaves
from mdf.simulator.routines import plan_stays
from mdf.simulator.social import find_encounters, make_exchanges, make_friendships, online_tables
from mdf.simulator.town import make_town

MOST_PARTICIPANTS = 5_000
MOST_DAYS = 730
MOST_PARTICIPANT_DAYS = 200_000
MOST_THREADS = 4  # each holds one participant


@dataclass(frozen=True)
class Simulation:
    """Where a simulated study was written, and how large it is."""

    folder: Path
    uploads: Path
    roster: Path
    pois: Path
    zones: Path
    osn: Path
    truth: Path
    timezone: str
    participants: int
    days: int
    upload_count: int
    lines: int
    zipped_bytes: int
    unpacked_bytes: int


def simulate(
    folder: str | os.PathLike[str], *, participants: int = 8, days: int = 10, seed: int = 0
) -> Simulation:
    """Write a made-up ContextKit study and its ground truth into a new or empty folder.

    The study starts on 21 March 2018 in Europe/Rome and lasts `days` local days; from the tenth on,
    participants drop out. The same arguments give the same bytes. `roster.csv` is written last, so a
    folder without it is unfinished.
    """
    _check_size(participants, days, seed)
    folder = Path(folder)
    try:
        if folder.exists() and (not folder.is_dir() or not is_empty(folder)):
            raise MdfError(f"{folder} exists and is not an empty folder. Name a new one, or empty it first.")
        return _write(folder, int(participants), int(days), int(seed))
    except OSError as error:
        raise MdfError(
            f"Cannot write the simulation to {folder}: {error.strerror or error}. "
            "Name a new folder that you can write to, on a disk with room."
        ) from error


def _check_size(participants: int, days: int, seed: int) -> None:
    for name, value, most in (("participants", participants, MOST_PARTICIPANTS), ("days", days, MOST_DAYS)):
        if not isinstance(value, Integral) or not 1 <= value <= most:
            raise MdfError(f"Cannot simulate {value!r} {name}. Give a whole number from 1 to {most:,}.")
    if participants * days > MOST_PARTICIPANT_DAYS:
        raise MdfError(
            f"Cannot simulate {participants:,} participants over {days} days. "
            f"Lower either, so that their product is at most {MOST_PARTICIPANT_DAYS:,}."
        )
    if not isinstance(seed, Integral) or seed < 0:
        raise MdfError(f"Cannot use {seed!r} as the seed. Give a whole number, 0 or more.")


def _write(folder: Path, participants: int, days: int, seed: int) -> Simulation:
    uploads, osn, truth = folder / "uploads", folder / "osn", folder / "truth"
    roster, pois, zones = folder / "roster.csv", folder / "pois.geojson", folder / "zones.geojson"
    for part in (uploads, osn, truth):
        part.mkdir(parents=True)

    rng = np.random.default_rng(seed)
    clock = make_clock(days)
    town = make_town(rng, home_count(participants), community_count(participants))
    people = make_people(rng, participants, clock, town)
    stays = plan_stays(rng, people, clock, town)
    encounters = find_encounters(stays)
    friendships = make_friendships(rng, encounters)
    exchanges = make_exchanges(rng, people, friendships, clock)
    airwaves, weather = make_airwaves(rng, town, people), make_weather(rng, clock)
    world = World(clock, town, people, stays, encounters, exchanges, airwaves, weather)
    write_pois(pois, town, rng)
    write_zones(zones, town)
    for name, table in online_tables(rng, people, friendships, clock).items():
        table.write_csv(osn / f"{name}.csv")

    with progress("Simulating", sum(person.end for person in people)) as advance:
        for person, tables in zip(people, _run_phones(rng, world, uploads), strict=True):
            for name, table in tables.items():
                with (truth / f"{name}.csv").open("ab") as file:
                    table.write_csv(file, include_header=person.index == 0)
            advance(person.end)
    _roster(people).write_csv(roster)

    written = pl.read_csv(truth / "uploads.csv", glob=False)
    return Simulation(
        *(folder, uploads, roster, pois, zones, osn, truth),
        timezone=TIMEZONE,
        participants=participants,
        days=days,
        upload_count=len(written),
        lines=int(written["lines"].sum()),
        zipped_bytes=sum(path.stat().st_size for path in uploads.iterdir()),
        unpacked_bytes=int(written["bytes"].sum()),
    )


def _run_phones(rng: np.random.Generator, world: World, uploads: Path) -> Iterator[dict[str, pl.DataFrame]]:
    """Results in order. Each phone has its own random stream, so threads do not change the output."""
    threads = min(MOST_THREADS, pl.thread_pool_size())
    running: deque[Future[dict[str, pl.DataFrame]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for person, stream in zip(world.people, rng.spawn(len(world.people)), strict=True):
            running.append(pool.submit(run_phone, stream, person, world, uploads))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _roster(people: list[Person]) -> pl.DataFrame:
    rows = [
        (install.device, person.code, person.group, person.account)
        for person in people
        for install in person.installs
    ]
    return pl.DataFrame(rows, ["device", "participant", "group", "account"], orient="row")
