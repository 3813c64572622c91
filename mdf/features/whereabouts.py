"""Clean fixes and stays on the timeline, with their distance from home."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mdf.features.data import Data
from mdf.features.history import History
from mdf.features.timeline import LANE, Integers, Spans, position, ranges
from mdf.places.settings import PLACE_RADIUS, Settings
from mdf.units import MINUTE_MS

if TYPE_CHECKING:  # numba takes a while to import, and only location needs it
    from mdf.places.survey import Survey

ROUTINE_STEP = 10 * MINUTE_MS
MOVEMENT = ("still", "in_vehicle", "on_bicycle", "on_foot", "running", "walking")  # bridges gaps in fixes


@dataclass(frozen=True, eq=False)
class Found:
    """What `mdf.places` gives. `fixes` has `at`, a position, and the owner's `period` and `max_gap`."""

    fixes: pl.DataFrame
    stays: pl.DataFrame
    homes: pl.DataFrame


def _survey(data: Data, settings: Settings) -> "Survey":
    from mdf.places.bridging import RADIOS, find_holds
    from mdf.places.fixes import COLUMNS, to_tracks
    from mdf.places.stays import detect
    from mdf.places.survey import survey, survey_study

    known = data.source.whole("known_homes")
    if isinstance(data, History):
        rows, known = data.named(data.read("location", COLUMNS[2:-1])), data.shared(known)
    elif data.source.study:
        return survey_study(data.source.study, data.participants, data.clock, settings)
    else:
        rows = data.source.read("location", COLUMNS, data.participants).collect()
    tracks = to_tracks(rows, settings.max_accuracy)

    def read(table: str) -> pl.LazyFrame:
        columns = (RADIOS[table][0],) if table in RADIOS else MOVEMENT
        return data.named(data.read(table, columns)).lazy()

    return survey(
        tracks, detect(tracks, settings, find_holds(tracks, settings, read)), known, data.clock, settings
    )


def _find(data: Data) -> Found:
    """The stored tables if `mdf places` was run and hindsight is allowed; otherwise found afresh."""
    from mdf.places.source import read_tracks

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

    counts = np.diff(tracks.bounds)
    who = pl.DataFrame({"participant": tracks.names}).select(data.who).to_series().cast(pl.Int64).to_numpy()
    placed = pl.DataFrame(
        {
            "at": np.repeat(who * LANE, counts) + tracks.time,
            "latitude": tracks.latitude,
            "longitude": tracks.longitude,
            "period": np.repeat(tracks.periods, counts),
            "max_gap": np.repeat(tracks.max_gaps(settings), counts),
        }
    )
    span = {"at": position(data.who, pl.col("start")), "end": position(data.who, pl.col("end"))}
    stays = stays.join(
        places.select("participant", "place", "type", "pois"), on=["participant", "place"], how="left"
    )
    return Found(
        placed if placed["at"].is_sorted() else placed.sort("at"),
        stays.select("place", "type", "pois", "latitude", "longitude", **span).sort("at"),
        homes.filter(kind="home").select("latitude", "longitude", **span).sort("at"),
    )


def _latest(periods: pl.DataFrame, at: Integers) -> tuple[Integers, np.ndarray, np.ndarray]:
    """The end and position of the last of `periods` to begin by each instant; NaN if its owner has none."""
    row = np.searchsorted(periods["at"].to_numpy(), at, "right") - 1
    row[np.r_[periods["at"].to_numpy(), -1][row] // LANE != at // LANE] = -1
    end, latitude, longitude = (periods[name].to_numpy() for name in ("end", "latitude", "longitude"))
    return np.r_[end, 0][row], np.r_[latitude, np.nan][row], np.r_[longitude, np.nan][row]


def _from_home(found: Found, at: Integers, latitude: np.ndarray, longitude: np.ndarray) -> pl.Series:
    from mdf.places.sphere import distance

    return pl.Series(distance(*_latest(found.homes, at)[1:], latitude, longitude), nan_to_null=True)


def fixes(data: Data) -> pl.DataFrame:
    """Each fix until the next: `metres` to that one, null across a gap, and its position in space."""
    from mdf.places.sphere import distance, in_space

    found = data.once(_find)
    at, lat, lon, period, max_gap = (column.to_numpy() for column in found.fixes)
    wait = np.diff(at, append=np.iinfo(np.int64).max)
    # Within a stay a fix counts as the stay's centre, or noise would add kilometres a day.
    until, *centre = _latest(found.stays, at)
    steady = [np.where(at <= until, settled, own) for settled, own in zip(centre, (lat, lon), strict=True)]
    metres = np.where(wait <= max_gap, distance(*steady, *(np.roll(axis, -1) for axis in steady)), np.nan)
    return pl.DataFrame(
        {
            "at": at,
            "end": at + np.where(wait <= max_gap, wait, period),
            "latitude": lat,
            "longitude": lon,
            **dict(zip("xyz", in_space(lat, lon).T.copy(), strict=True)),
            "metres": metres,
            "speed": 1000 * metres / wait,
            "from_home": _from_home(found, at, *steady),
        },
        nan_to_null=True,
    )


def located(data: Data) -> Spans:
    """When the position was known. A phone can log stale or vague fixes for hours, and those tell nothing."""
    at, max_gap = (data.once(_find).fixes[name].to_numpy() for name in ("at", "max_gap"))
    wait = np.diff(at, append=np.iinfo(np.int64).max)
    return Spans.of(at, at + np.where(wait <= max_gap, wait, 1))


def stays(data: Data) -> pl.DataFrame:
    found = data.once(_find)
    away = _from_home(found, *(found.stays[name].to_numpy() for name in ("at", "latitude", "longitude")))
    return found.stays.with_columns(at_home=away <= 2 * PLACE_RADIUS)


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
