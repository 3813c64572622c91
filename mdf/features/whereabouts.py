"""Clean fixes and stays on the timeline, with their distance from home."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mdf.features.data import Data
from mdf.features.history import History
from mdf.features.sampling import before_gaps, ends
from mdf.features.timeline import LANE, Integers, Spans, position, ranges
from mdf.places.frames import COLUMNS
from mdf.places.settings import PLACE_RADIUS, Settings
from mdf.schema.places import POI_CATEGORIES
from mdf.units import MINUTE_MS, SECOND_MS

if TYPE_CHECKING:  # numba takes a while to import, and only location needs it
    from mdf.places.survey import Survey

ROUTINE_STEP = 10 * MINUTE_MS
MOVEMENT = ("still", "in_vehicle", "on_bicycle", "on_foot", "running", "walking")  # bridges gaps in fixes


@dataclass(frozen=True, eq=False)
class Found:
    """What `mdf.places` gives. `fixes` has `at` and a position; `last` lists those before a silence."""

    fixes: pl.DataFrame
    last: Integers
    periods: Integers  # per participant
    stays: pl.DataFrame
    homes: pl.DataFrame


def _survey(data: Data, settings: Settings) -> "Survey":
    from mdf.places.bridging import RADIOS, find_holds
    from mdf.places.fixes import to_tracks
    from mdf.places.stays import detect
    from mdf.places.survey import survey, survey_study

    known = data.source.whole("known_homes")
    if isinstance(data, History):
        rows, known = _coded(data, "location", COLUMNS[2:-1]), data.shared(known)
    elif data.source.study:
        return survey_study(data.source.study, data.participants, data.clock, settings)
    else:
        rows = data.source.read("location", COLUMNS, data.participants).collect()
    tracks = to_tracks(rows, settings.max_accuracy)

    def read(table: str) -> pl.LazyFrame:
        columns = (RADIOS[table][0],) if table in RADIOS else MOVEMENT
        return _coded(data, table, columns).lazy()

    return survey(
        tracks, detect(tracks, settings, find_holds(tracks, settings, read)), known, data.clock, settings
    )


def _coded(data: Data, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
    """A table's rows, with `participant` as an Enum, which costs far less than text."""
    return data.named(data.read(table, columns), pl.Enum(data.participants))


def _find(data: Data) -> Found:
    """The stored tables if `mdf places` was run and hindsight is allowed; otherwise found afresh."""
    from mdf.places.source import read_tracks

    data.sensed("location")  # this reads the table too, so it goes before the fixes take up memory
    study = data.source.study
    stored = study.manifest.derived.get("places") if study else None
    settings = Settings(**stored["settings"]) if stored else Settings()
    if study and stored and not isinstance(data, History):
        tracks = read_tracks(study, data.participants, settings.max_accuracy)
        stays, places, homes = (
            study.table(t, data.participants).collect() for t in ("stays", "places", "homes")
        )
    else:
        found = _survey(data, settings)
        tracks, stays, places, homes = found.tracks, found.stays, found.places, found.homes
        places = places.with_columns(
            **data.source.pois.describe(places["latitude"].to_numpy(), places["longitude"].to_numpy())
        )

    who = pl.DataFrame({"participant": tracks.names}).select(data.who).to_series().cast(pl.Int64).to_numpy()
    at = np.repeat(who * LANE, np.diff(tracks.bounds))
    at += tracks.time
    placed = pl.DataFrame({"at": at, "latitude": tracks.latitude, "longitude": tracks.longitude})
    placed = placed if placed["at"].is_sorted() else placed.sort("at")
    periods, max_gaps = np.full((2, len(data.participants)), LANE)
    periods[who], max_gaps[who] = tracks.periods, tracks.max_gaps(settings)
    span = {"at": position(data.who, pl.col("start")), "end": position(data.who, pl.col("end"))}
    kind = pl.col("type").cast(pl.Enum(POI_CATEGORIES))
    stays = stays.join(
        places.select("participant", "place", "type", "pois"), on=["participant", "place"], how="left"
    )
    return Found(
        placed,
        before_gaps(placed["at"].to_numpy(), max_gaps),
        periods,
        stays.select("place", kind, "pois", "latitude", "longitude", **span).sort("at"),
        homes.filter(kind="home").select("latitude", "longitude", **span).sort("at"),
    )


def _from_home(found: Found, at: Integers, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Metres from the home that was the last to begin by each instant; NaN if its owner has none."""
    from mdf.places.sphere import distance

    since, *home = (found.homes[name].to_numpy() for name in ("at", "latitude", "longitude"))
    row = np.searchsorted(since, at, "right") - 1
    row[np.r_[since, -1][row] // LANE != at // LANE] = -1
    home_lat, home_lon = (np.r_[axis, np.nan][row] for axis in home)
    return distance(home_lat, home_lon, latitude, longitude)


def _waypoints(found: Found) -> tuple[Integers, np.ndarray, np.ndarray]:
    """The fixes at which the position or the home changes, with that position.

    Within a stay a fix counts as the stay's centre, or noise would add kilometres a day.
    """
    at = found.fixes["at"].to_numpy()
    first = np.searchsorted(at, found.stays["at"].to_numpy())
    after = np.searchsorted(at, found.stays["end"].to_numpy(), "right")
    is_waypoint = np.ones(len(at) + 1, dtype=bool)
    for low, high in zip(first.tolist(), after.tolist(), strict=True):
        is_waypoint[low:high] = False
    is_waypoint[np.r_[first, np.searchsorted(at, found.homes["at"].to_numpy())]] = True
    rows = np.flatnonzero(is_waypoint[:-1])
    stay = np.searchsorted(first, rows, "right") - 1
    is_settled = rows < np.r_[after, 0][stay]
    lat, lon = (
        np.where(is_settled, np.r_[found.stays[axis].to_numpy(), 0][stay], found.fixes[axis].to_numpy()[rows])
        for axis in ("latitude", "longitude")
    )
    return rows, lat, lon


def fixes(data: Data) -> pl.DataFrame:
    """Each fix until the next: the `metres` and `speed` to that one, null across a gap, and `from_home`."""
    from mdf.places.sphere import distance

    found = data.once(_find)
    at, (rows, lat, lon) = found.fixes["at"].to_numpy(), _waypoints(found)
    end, metres = ends(at, found.last, found.periods), np.zeros(len(at))
    metres[rows[1:] - 1] = distance(lat[:-1], lon[:-1], lat[1:], lon[1:])
    metres[found.last] = np.nan
    from_home = _from_home(found, at[rows], lat, lon).repeat(np.diff(rows, append=len(at)))
    path = {"end": end, "metres": metres, "speed": SECOND_MS * metres / (end - at), "from_home": from_home}
    return found.fixes.hstack(pl.DataFrame(path, nan_to_null=True))


def located(data: Data) -> Spans:
    """When the position was known. A phone can log stale or vague fixes for hours, and those tell nothing."""
    found = data.once(_find)
    at = found.fixes["at"].to_numpy()
    return Spans(at[np.r_[0, found.last + 1][:-1]], at[found.last] + 1)


def stays(data: Data) -> pl.DataFrame:
    found = data.once(_find)
    away = _from_home(found, *(found.stays[name].to_numpy() for name in ("at", "latitude", "longitude")))
    return found.stays.with_columns(at_home=pl.Series(away, nan_to_null=True) <= 2 * PLACE_RADIUS)


def routine(data: Data) -> pl.DataFrame:
    """Every 10 minutes in a stay, `usual`: the share of other days' stays at that time that were there."""
    visits = data.once(_find).stays
    spans = Spans(visits["at"].to_numpy(), visits["end"].to_numpy())
    stay, step = ranges(*(-(-(edge % LANE) // ROUTINE_STEP) for edge in (spans.start, spans.end)))
    who = spans.start[stay] // LANE
    marks = pl.DataFrame(
        {"at": who * LANE + step * ROUTINE_STEP, "who": who, "place": visits["place"].gather(stay)}
    )
    marks = marks.with_columns(slot=data.clock.local(data.named(marks)).dt.time())
    others, alike = (pl.len().over("who", "slot", *more) - 1 for more in ((), ("place",)))
    return marks.select("at", usual=pl.when(others > 0).then(alike / others))
