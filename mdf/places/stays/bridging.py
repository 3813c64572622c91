"""Bridging the gaps between fixes where Wi-Fi, Bluetooth or stillness show that the phone stayed put."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numba import njit

from mdf._utils.units import MINUTE_MS
from mdf.places.fixes.tracks import Tracks
from mdf.places.geometry import distance, is_within
from mdf.places.settings import CONFIDENT, PlaceSettings
from mdf.places.stays.silences import NO_HOLDS
from mdf.study.timeline import Timeline, ranges

# For each table: the column that names a transmitter, and how many sightings it takes to trust its position.
RADIOS = {"wifi_scans": ("bssid", 1), "bluetooth_scans": ("address", 3)}
TABLES = (*RADIOS, "activity")
RANGE = 150.0  # m, of a transmitter
NEAR_FIX = 5 * MINUTE_MS  # a scan this near in time to a fix may take its position
STILL_FOR = 20 * MINUTE_MS  # the longest that one reading of stillness is believed
ASTRAY = 0.02  # a transmitter with a larger share of sightings out of range travels, as a watch does
MOVES = ("in_vehicle", "on_bicycle", "on_foot", "running", "walking")
BEACON, STILL, MOVED = 0, 1, 2  # the signs: a fixed transmitter was seen, the phone lay still, or it moved
_TIME = pl.col("time").dt.epoch("ms")


def find_holds(tracks: Tracks, settings: PlaceSettings, read: Callable[[str], pl.LazyFrame]) -> np.ndarray:
    """The `holds` that `detect` takes. `read` gives a table's rows for the tracks' participants."""
    limits = tracks.max_gaps(settings)
    gaps = np.flatnonzero(np.diff(tracks.time) > limits.min(initial=2**62))
    owner, opens, closes = tracks.track_of(gaps), tracks.time[gaps], tracks.time[gaps + 1]
    is_silence = (gaps + 1 < tracks.bounds[owner + 1]) & (closes - opens > limits[owner])
    gaps, owner, opens, closes = (values[is_silence] for values in (gaps, owner, opens, closes))
    if not len(gaps):
        return NO_HOLDS
    track = pl.col("participant").replace_strict(tracks.names, np.arange(len(tracks.names)), default=None)

    def rows(table: str) -> pl.LazyFrame:
        return read(table).with_columns(_TIME, track=track).filter(pl.col("track").is_in(np.unique(owner)))

    signs = [_activity_signs(tracks), *(_radio_signs(tracks, rows(name), name) for name in RADIOS)]
    found = pl.concat(signs, how="diagonal_relaxed").sort("track", "time", "sign")
    if found.is_empty():
        return NO_HOLDS
    evidence = (
        *(found[name].cast(pl.Int64).to_numpy(writable=True) for name in ("time", "sign")),
        *(found[name].to_numpy(writable=True) for name in ("latitude", "longitude")),
    )
    bounds = np.searchsorted(found["track"].to_numpy(), np.arange(len(tracks.names) + 1))
    low, high = (_search(evidence[0], bounds, edge, owner) for edge in (opens + 1, closes))
    before, after = ((tracks.latitude[fix], tracks.longitude[fix]) for fix in (gaps, gaps + 1))
    # Follow the evidence forwards from the fix before each gap, and backwards from the fix after it.
    until, since = opens.copy(), closes.copy()
    _follow_evidence(evidence, low, high, 1, until, *before, limits[owner])
    _follow_evidence(evidence, high - 1, low - 1, -1, since, *after, limits[owner])
    # Stillness all the way to a fix elsewhere is a smooth ride, and shows nothing.
    is_ride = (until >= since) & (distance(*before, *after) > RANGE)
    return np.column_stack([gaps, np.where(is_ride, opens, until), np.where(is_ride, closes, since)])


def _search(times: np.ndarray, bounds: np.ndarray, wanted: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The first of `times` from each `wanted` instant on, within the `bounds` of its (sorted) `owner`."""
    found, edges = np.empty(len(wanted), dtype=np.int64), np.searchsorted(owner, np.arange(len(bounds)))
    for who in np.flatnonzero(np.diff(edges)):
        own = slice(edges[who], edges[who + 1])
        found[own] = bounds[who] + np.searchsorted(times[bounds[who] : bounds[who + 1]], wanted[own])
    return found


def _activity_signs(tracks: Tracks) -> pl.DataFrame:
    """A sign for each reading. One that holds for long, as in a log on change, repeats until its end."""
    if not tracks.logs.source.has("activity"):
        return pl.DataFrame()
    moving = pl.max_horizontal(MOVES) >= CONFIDENT
    sign = pl.when(moving).then(MOVED).when(pl.col("still") >= CONFIDENT).then(STILL)
    rows = tracks.logs.rows("activity", "still", *MOVES).select("at", "end", sign=sign).drop_nulls("sign")
    at, end = rows["at"].to_numpy(), rows["end"].to_numpy()
    repeats = (end - at > STILL_FOR) * ((end - at) // NEAR_FIX + 1)
    row, repeat = ranges(np.zeros_like(at), repeats + 1)
    at = np.minimum(at[row] + repeat * NEAR_FIX, end[row] - 1)
    track = pl.Series(Timeline.person(at)).replace_strict(
        tracks.person, np.arange(len(tracks.names)), default=None
    )
    signs = pl.DataFrame({"track": track, "time": Timeline.time(at), "sign": rows["sign"].gather(row)})
    return signs.drop_nulls("track")


def _radio_signs(tracks: Tracks, rows: pl.LazyFrame, table: str) -> pl.DataFrame:
    """A sign for each scan: a transmitter that stands in one known spot, with that spot, or else a move."""
    transmitter, enough = RADIOS[table]
    seen = (
        rows.drop_nulls(transmitter)
        .select("track", "time", transmitter=pl.col(transmitter).hash())
        .collect(engine="streaming")
    )
    scans = seen.select("track", "time").unique().sort("track", "time")
    owner, times = scans["track"].to_numpy(), scans["time"].to_numpy()
    following = _search(tracks.time, tracks.bounds, times, owner)
    earlier = np.maximum(following - 1, tracks.bounds[owner])
    later = np.minimum(following, tracks.bounds[owner + 1] - 1)
    nearest = np.where(times - tracks.time[earlier] <= tracks.time[later] - times, earlier, later)
    # A scan dates from a fix's spot only if the phone cannot have gone far in between.
    lag, lat, lon = np.abs(tracks.time[nearest] - times), tracks.latitude, tracks.longitude
    is_settled = (earlier < later) & (distance(lat[earlier], lon[earlier], lat[later], lon[later]) <= RANGE)
    placed = scans.with_columns(latitude=lat[nearest], longitude=lon[nearest]).filter(
        (lag <= MINUTE_MS / 2) | (is_settled & (lag <= NEAR_FIX))
    )
    keys, position = ["track", "transmitter"], pl.col("latitude", "longitude")
    sightings = seen.join(placed, on=["track", "time"]).with_columns(
        position.quantile(0.5, "lower").over(keys).name.prefix("usual_")
    )
    away = distance(*sightings.select("latitude", "longitude", "^usual_.*$").to_numpy().T) > RANGE
    beacons = (
        sightings.with_columns(away=away)
        .group_by(keys)
        .agg(pl.col("^usual_.*$").first(), pl.mean("away"), pl.len())
        .filter(pl.col("away") <= ASTRAY, pl.col("len") >= enough)
        .select(*keys, latitude="usual_latitude", longitude="usual_longitude")
    )
    # Access points that are all strange mean another place. Strange Bluetooth devices are passers-by.
    return (
        seen.join(beacons, on=keys, how="left" if table == "wifi_scans" else "inner")
        .group_by("track", "time")
        .agg(position.quantile(0.5, "lower"))
        .with_columns(sign=pl.when(pl.col("latitude").is_null()).then(MOVED).otherwise(BEACON))
    )


@njit(cache=True, nogil=True)
def _follow_evidence(
    evidence: tuple[np.ndarray, ...],
    first: np.ndarray,
    stop: np.ndarray,
    step: int,
    held: np.ndarray,
    lat: np.ndarray,
    lon: np.ndarray,
    limit: np.ndarray,
) -> None:
    """Move each instant of `held` into its gap, as far as the evidence keeps the phone at its position."""
    time, sign, lats, lons = evidence
    for gap in range(len(held)):
        may_have_moved = False
        for row in range(first[gap], stop[gap], step):
            silence = abs(time[row] - held[gap])
            if silence > limit[gap]:
                break
            if sign[row] == BEACON:
                if not is_within(lat[gap], lon[gap], lats[row], lons[row], RANGE):
                    break
                held[gap], may_have_moved = time[row], False
            elif sign[row] == MOVED or silence > STILL_FOR:
                may_have_moved = True
            elif not may_have_moved:
                held[gap] = time[row]
