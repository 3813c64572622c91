"""`mdf simulate`: builds a made-up world, and runs every participant's phone in it."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from mdf._utils.arguments import checks_types
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike, is_empty
from mdf._utils.names import Names, names_in
from mdf._utils.progress import progress
from mdf.simulator.contextkit.phone import run_phone
from mdf.simulator.lives.calendar import TIMEZONE
from mdf.simulator.lives.people import SimulatedPerson
from mdf.simulator.lives.social import online_tables
from mdf.simulator.lives.town import write_pois, write_zones
from mdf.simulator.styles import STYLES, log_life, write_recipe
from mdf.simulator.world import World, make_world

MOST_PARTICIPANTS = 5_000
MOST_DAYS = 730
MOST_PARTICIPANT_DAYS = 200_000
MOST_THREADS = 4  # each holds one participant's logs in memory


@dataclass(frozen=True)
class Simulation:
    """Where a simulated study was written, and how large it is.

    Attributes:
        folder: The folder that holds all the rest.
        uploads: The folder of ContextKit's zips, for `mdf.ingest`. With `logging`, there is none.
        roster: The CSV file that maps installs to participants.
        pois: The town's points of interest, as GeoJSON, for `mdf.find_places`.
        zones: The town's labelled areas, as GeoJSON, for `mdf.find_places`.
        osn: The folder of the online social network's tables, for `mdf.import_table`.
        truth: The folder of tables that say what really happened.
        timezone: The study's IANA time zone.
        participants: How many people take part.
        days: How many local days the study lasts.
        upload_count: The number of zips.
        lines: The number of lines in all the logs.
        zipped_bytes: The size of the zips.
        unpacked_bytes: The size of the logs.
        recipes: For each logging style, the recipe with which `mdf.run` loads its logs.
    """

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
    recipes: dict[str, Path] = field(default_factory=dict)


@checks_types
def simulate(
    folder: PathLike,
    *,
    participants: int = 8,
    days: int = 10,
    seed: int = 0,
    logging: Names | None = (),
) -> Simulation:
    """Write the raw data of a made-up study, together with its ground truth.

    The study starts on 21 March 2018 in Europe/Rome. From the tenth day on, participants drop out.
    `roster.csv` is written last, so a folder without it is unfinished.

    Args:
        folder: A new or empty folder.
        participants: How many people take part, up to 5,000.
        days: How many local days the study lasts, up to 730.
        seed: Fixes every random choice, so that the same arguments give the same bytes.
        logging: Any of "timer", "change", "bursts" and "movement", or "all". In place of ContextKit's
            uploads, the same lives are then logged in each of those styles, with the faults of real phones.

    Returns:
        The paths of all that was written, and its size.

    Example:
        >>> made = mdf.simulate("sim", participants=2, days=1)
        >>> _ = mdf.ingest(made.uploads, "sim/study", roster=made.roster, timezone=made.timezone)
        >>> mdf.open("sim/study").participants
        ['p01', 'p02']
        >>> list(mdf.simulate("styles", participants=2, days=1, logging="timer,movement").recipes)
        ['timer', 'movement']
    """
    _check_size(participants, days, seed)
    styles = _styles_named(logging)
    folder = Path(folder)
    try:
        if folder.exists() and (not folder.is_dir() or not is_empty(folder)):
            raise MdfError(f"{folder} exists and is not an empty folder. Name a new one, or empty it first.")
        return _write(folder, int(participants), int(days), int(seed), styles)
    except OSError as error:
        raise MdfError(
            f"Cannot write the simulation to {folder}: {error.strerror or error}. "
            "Name a new folder that you can write to, on a disk with room."
        ) from error


def _check_size(participants: int, days: int, seed: int) -> None:
    for name, value, most in (("participants", participants, MOST_PARTICIPANTS), ("days", days, MOST_DAYS)):
        if not 1 <= value <= most:
            raise MdfError(f"Cannot simulate {value!r} {name}. Give a whole number from 1 to {most:,}.")
    if participants * days > MOST_PARTICIPANT_DAYS:
        raise MdfError(
            f"Cannot simulate {participants:,} participants over {days} days. "
            f"Lower either, so that their product is at most {MOST_PARTICIPANT_DAYS:,}."
        )
    if seed < 0:
        raise MdfError(f"Cannot use {seed!r} as the seed. Give a whole number, 0 or more.")


def _styles_named(logging: Names | None) -> list[str]:
    names = [name.lower() for name in names_in(logging or ())]
    if strange := [name for name in names if name not in (*STYLES, "all")]:
        raise unknown("logging style", strange[0], [*STYLES, "all"])
    return [style for style in STYLES if style in names or "all" in names]


def _write(folder: Path, participants: int, days: int, seed: int, styles: list[str]) -> Simulation:
    uploads, osn, truth = folder / "uploads", folder / "osn", folder / "truth"
    roster, pois, zones = folder / "roster.csv", folder / "pois.geojson", folder / "zones.geojson"
    for part in (osn, truth) if styles else (uploads, osn, truth):
        part.mkdir(parents=True)

    rng = np.random.default_rng(seed)
    world = make_world(rng, participants, days)
    people = world.people
    write_pois(pois, world.town, rng)
    write_zones(zones, world.town)
    rows: Counter[Path] = Counter()
    for name, table in online_tables(rng, people, world.friendships, world.calendar).items():
        table.write_csv(path := osn / f"{name}.csv")
        rows[path] = table.height

    phone = partial(log_life, styles=styles) if styles else partial(run_phone, folder=uploads)
    with progress("Simulating", sum(person.end for person in people)) as advance:
        for person, tables in zip(people, _run_phones(rng, world, phone), strict=True):
            for name, table in tables.items():
                (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as file:
                    table.write_csv(file, include_header=person.index == 0)
                rows[path] += table.height
            advance(person.end)
    recipes = {style: write_recipe(folder / style, [path for path in rows if rows[path]]) for style in styles}
    _roster(people).write_csv(roster)

    made = partial(Simulation, folder, uploads, roster, pois, zones, osn, truth, TIMEZONE, participants, days)
    if styles:
        logs = [path for path in rows if path.parent not in (osn, truth)]
        size = sum(path.stat().st_size for path in logs)
        lines = sum(rows[path] for path in logs)
        return made(upload_count=0, lines=lines, zipped_bytes=0, unpacked_bytes=size, recipes=recipes)
    written = pl.read_csv(truth / "uploads.csv", glob=False)
    return made(
        upload_count=len(written),
        lines=int(written["lines"].sum()),
        zipped_bytes=sum(path.stat().st_size for path in uploads.glob("*.zip")),
        unpacked_bytes=int(written["bytes"].sum()),
    )


def _run_phones(
    rng: np.random.Generator, world: World, phone: Callable[..., dict[str, pl.DataFrame]]
) -> Iterator[dict[str, pl.DataFrame]]:
    """Each phone's tables, in order. A phone has its own random stream, so threads change nothing."""
    threads = min(MOST_THREADS, pl.thread_pool_size())
    running: deque[Future[dict[str, pl.DataFrame]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for person, stream in zip(world.people, rng.spawn(len(world.people)), strict=True):
            running.append(pool.submit(phone, stream, person, world))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _roster(people: list[SimulatedPerson]) -> pl.DataFrame:
    rows = [
        (install.device, person.code, person.group, person.account)
        for person in people
        for install in person.installs
    ]
    return pl.DataFrame(rows, ["device", "participant", "group", "account"], orient="row")
