"""Clean fixes and stays on the timeline, with their distance from home."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.features.data import Data
from mdf.features.history import History
from mdf.places.frames import COLUMNS
from mdf.places.settings import PLACE_RADIUS, SHORTEST_GAP, Settings
from mdf.schema.places import POI_CATEGORIES
from mdf.study.logs.hindsight import Logs, Stored
from mdf.study.logs.silence import before_gaps, ends
from mdf.study.logs.styles import BURSTS
from mdf.study.timeline import LANE, Integers, Spans, position, ranges

if TYPE_CHECKING:  # numba takes a while to import, and only location needs it
    from mdf.places.jumps import Fixes
    from mdf.places.tracks import Tracks

ROUTINE_STEP = 10 * MINUTE_MS


@dataclass(frozen=True, eq=False)
class Found:
    """What `mdf.places` gives. The times of `fixes` are positions on the timeline."""

    tracks: "Tracks"
    settings: Settings
    is_stored: bool  # whether the study's tables of places apply
    fixes: "Fixes"
    last: Integers  # the fixes before a gap
    periods: Integers  # per participant
    silences: Spans  # the gaps that show a stay
    between_bursts: Spans
    stays: pl.DataFrame  # with `at` and `until` on the timeline, and the position of their place

    @property
    def stayed(self) -> Spans:
        """Each stay's time. Unlike in other `Spans`, two may touch."""
        return Spans(self.stays["at"].to_numpy(), self.stays["until"].to_numpy())

    @property
    def stay_rows(self) -> tuple[Integers, Integers]:
        """The first and the last fix of each stay."""
        at, stayed = self.fixes.time, self.stayed
        return np.searchsorted(at, stayed.start), np.searchsorted(at, stayed.end, "right") - 1


def _coded(data: Data, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
    """A table's rows, with `participant` as an Enum, which costs far less than text."""
    return data.named(data.read(table, columns), pl.Enum(data.participants))


def _tracks(data: Data, settings: Settings) -> "Tracks":
    from mdf.places.fixes import to_tracks
    from mdf.places.source import read_tracks

    if isinstance(data, History):
        rows = _coded(data, "location", COLUMNS[2:-1])
    elif data.source.study:
        return read_tracks(data.source.study, data.participants, settings.max_accuracy, logs=data)
    else:
        rows = data.source.read("location", COLUMNS, data.participants).collect()
    return to_tracks(rows, settings.max_accuracy, data)


def _detect(data: Data, tracks: "Tracks", settings: Settings) -> pl.DataFrame:
    from mdf.places.bridging import RADIOS, find_holds
    from mdf.places.stays import detect

    def scans(table: str) -> pl.LazyFrame:
        if data.source.study and not isinstance(data, History):
            return data.source.study.table(table, data.participants)
        return _coded(data, table, (RADIOS[table][0],)).lazy()

    return detect(tracks, settings, find_holds(tracks, settings, scans))


def find(data: Data) -> Found:
    """The stored stays if `mdf places` was run and they apply; otherwise found afresh."""
    from mdf.places.jumps import Fixes
    from mdf.places.silences import gaps_after, inferred_holds

    data.sampled("location")  # this reads the table too, so it goes before the fixes take up memory
    study = data.source.study
    stored = study.manifest.derived.get("places") if study else None
    settings = Settings(**stored["settings"]) if stored else Settings()
    tracks, is_stored = _tracks(data, settings), False
    if study and stored and not isinstance(data, History):
        is_stored = data.declared("location") == Logs(Stored(study), data.participants).declared("location")
    if study and is_stored:
        stays, places = (study.table(name, data.participants).collect() for name in ("stays", "places"))
        spots = places.select("participant", "place", place_latitude="latitude", place_longitude="longitude")
        stays = stays.join(spots, on=["participant", "place"], how="left")
    else:
        stays = _detect(data, tracks, settings)

    at = np.repeat(tracks.lanes * LANE, np.diff(tracks.bounds))
    at += tracks.time
    fixes = tracks.fixes._replace(time=at)
    if (np.diff(tracks.lanes) < 0).any():
        order = np.argsort(at, kind="stable")
        fixes = Fixes._make(column[order] for column in fixes)
    periods, max_gaps = np.full((2, len(data.participants)), LANE)
    periods[tracks.lanes], max_gaps[tracks.lanes] = tracks.periods, tracks.max_gaps(settings)
    silences = gaps_after(tracks, inferred_holds(tracks, settings)[:, 0])
    span = {"at": position(data.who, pl.col("start")), "until": position(data.who, pl.col("end"))}
    stays = stays.with_columns(**span).sort("at")
    pauses = gaps_after(tracks, tracks.pauses[tracks.pause_styles == BURSTS])
    last = before_gaps(fixes.time, max_gaps)
    return Found(tracks, settings, is_stored, fixes, last, periods, silences, pauses, stays)


def homes_of(data: Data) -> tuple[Integers, np.ndarray, np.ndarray]:
    """When each home begins, with its latitude and longitude."""
    from mdf.places.survey import survey

    found = data.once(find)
    if found.is_stored:
        homes = data.source.read("homes", data.source.schema("homes").names, data.participants).collect()
    else:
        known = data.source.whole("known_homes")
        known = data.shared(known) if isinstance(data, History) else known
        homes = survey(found.tracks, found.stays, known, data.clock, found.settings).homes
    homes = homes.filter(kind="home").with_columns(at=position(data.who, pl.col("start"))).sort("at")
    return homes["at"].to_numpy(), homes["latitude"].to_numpy(), homes["longitude"].to_numpy()


def from_home(data: Data, at: Integers, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Metres from the home that was the last to begin by each instant; NaN if its owner has none."""
    from mdf.places.sphere import distance

    since, *home = data.once(homes_of)
    row = np.searchsorted(since, at, "right") - 1
    row[np.r_[since, -1][row] // LANE != at // LANE] = -1
    home_lat, home_lon = (np.r_[axis, np.nan][row] for axis in home)
    return distance(home_lat, home_lon, latitude, longitude)


def covered(data: Data, tails: bool) -> Spans:
    """When the position was known. A phone can log stale or vague fixes for hours, and those tell nothing.

    With `tails`, the last fix before a gap stands for one period.
    """
    if not data.source.has("location"):
        return Spans.union()
    found = data.once(find)
    at, stayed = found.fixes.time, found.stayed
    first, last = at[np.r_[0, found.last + 1][:-1]], at[found.last]
    logged = Spans.of(first, last + (found.periods[last // LANE] if tails else 1))
    stayed = Spans.of(stayed.start, stayed.end)
    setting_off = found.silences - stayed  # the way from the door to the first fix
    return Spans.union(logged, stayed, setting_off.where(setting_off.end - setting_off.start <= SHORTEST_GAP))


def fixes(data: Data) -> pl.DataFrame:
    """Each fix, for as long as it stands for the position: until the next, or through its stay."""
    found = data.once(find)
    at, stayed, (first, _) = found.fixes.time.copy(), found.stayed, found.stay_rows
    end = ends(at, found.last, found.periods)
    stay = np.searchsorted(first, found.last, "right") - 1
    end[found.last] = np.maximum(end[found.last], np.r_[stayed.end, 0][stay])
    is_after_gap = np.isin(first - 1, found.last)
    at[first[is_after_gap]] = stayed.start[is_after_gap]
    np.minimum(end[:-1], at[1:], out=end[:-1])
    return pl.DataFrame(
        {"at": at, "end": end, "latitude": found.fixes.latitude, "longitude": found.fixes.longitude}
    )


def stays(data: Data) -> pl.DataFrame:
    """Each stay's `place`, with its `type` and `pois`, and whether it is `at_home`."""
    from mdf.places.stays import places_of

    found, keys = data.once(find), ["participant", "place"]
    if found.is_stored:
        places = data.source.read("places", [*keys, "type", "pois"], data.participants).collect()
    else:
        places = places_of(found.stays)
        places = places.with_columns(
            **data.source.pois.describe(places["latitude"].to_numpy(), places["longitude"].to_numpy())
        )
    rows = found.stays.join(places.select(*keys, "type", "pois"), on=keys, how="left", maintain_order="left")
    away = from_home(data, *(rows[name].to_numpy() for name in ("at", "latitude", "longitude")))
    return rows.select(
        *("at", "place", "pois", pl.col("type").cast(pl.Enum(POI_CATEGORIES))),
        end="until",
        at_home=pl.Series(away, nan_to_null=True) <= 2 * PLACE_RADIUS,
    )


def inferred(data: Data) -> pl.DataFrame:
    """The parts of stays that rest on a silence."""
    found = data.once(find)
    spans = found.silences & Spans.of(found.stayed.start, found.stayed.end)
    return pl.DataFrame({"at": spans.start, "end": spans.end})


def routine(data: Data) -> pl.DataFrame:
    """Every 10 minutes in a stay, `usual`: the share of other days' stays at that time that were there."""
    visits, spans = data.once(find).stays, data.once(find).stayed
    stay, step = ranges(*(-(-(edge % LANE) // ROUTINE_STEP) for edge in (spans.start, spans.end)))
    who = spans.start[stay] // LANE
    marks = pl.DataFrame(
        {"at": who * LANE + step * ROUTINE_STEP, "who": who, "place": visits["place"].gather(stay)}
    )
    marks = marks.with_columns(slot=data.clock.local(data.named(marks)).dt.time())
    others, alike = (pl.len().over("who", "slot", *more) - 1 for more in ((), ("place",)))
    return marks.select("at", usual=pl.when(others > 0).then(alike / others))
