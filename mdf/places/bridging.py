"""What Wi-Fi, Bluetooth and stillness say about the gaps between fixes."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numba import njit

from mdf.places.fixes import Tracks
from mdf.places.settings import Settings
from mdf.places.sphere import distance, is_within
from mdf.places.stays import NO_HOLDS
from mdf.units import MINUTE_MS

# table -> the item's column, and the sightings near a fix that it takes to trust its position
RADIOS = {"wifi_scans": ("bssid", 1), "bluetooth_scans": ("address", 3)}
TABLES = (*RADIOS, "activity")
RANGE = 150.0  # m
NEAR_FIX, STILL_FOR = 5 * MINUTE_MS, 20 * MINUTE_MS
ASTRAY = 0.02  # an item with a larger share of sightings out of range travels, as a watch or a friend does
CONFIDENT = 50  # %
BEACON, STILL, MOVED = 0, 1, 2
_TIME = pl.col("time").dt.epoch("ms")


def find_holds(tracks: Tracks, settings: Settings, read: Callable[[str], pl.LazyFrame]) -> np.ndarray:
    """The `holds` that `detect` takes. `read` gives a table's rows for the tracks' participants."""
    limits = tracks.max_gaps(settings)
    gaps = np.flatnonzero(np.diff(tracks.time) > limits.min(initial=2**62))
    owner = tracks.track_of(gaps)
    gaps = gaps[
        (gaps + 1 < tracks.bounds[owner + 1]) & (tracks.time[gaps + 1] - tracks.time[gaps] > limits[owner])
    ]
    if not len(gaps):
        return NO_HOLDS
    owner = tracks.track_of(gaps)
    track = pl.col("participant").replace_strict(tracks.names, np.arange(len(tracks.names)), default=None)

    def rows(table: str) -> pl.LazyFrame:
        return read(table).with_columns(_TIME, track=track).filter(pl.col("track").is_in(np.unique(owner)))

    signs = [_activity(rows("activity")), *(_radio(tracks, rows(name), name) for name in RADIOS)]
    found = pl.concat(signs, how="diagonal_relaxed").sort("track", "time", "sign")
    if found.is_empty():
        return NO_HOLDS
    evidence = (
        *(found[name].cast(pl.Int64).to_numpy(writable=True) for name in ("time", "sign")),
        *(found[name].to_numpy(writable=True) for name in ("latitude", "longitude")),
    )
    bounds = np.searchsorted(found["track"].to_numpy(), np.arange(len(tracks.names) + 1))
    holds = np.empty((len(gaps), 3), dtype=np.int64)
    lat, lon = tracks.latitude, tracks.longitude
    for hold, row, who in zip(holds, gaps.tolist(), owner.tolist(), strict=True):
        opens, closes = tracks.time[row : row + 2]
        low, high = bounds[who] + np.searchsorted(
            evidence[0][bounds[who] : bounds[who + 1]], [opens + 1, closes]
        )
        until, since = (
            _walk(evidence, *walk, tracks.time[fix], lat[fix], lon[fix], limits[who])
            for fix, walk in ((row, (low, high, 1)), (row + 1, (high - 1, low - 1, -1)))
        )
        # Stillness all the way to a fix elsewhere is a smooth ride, and shows nothing.
        is_near = is_within(lat[row], lon[row], lat[row + 1], lon[row + 1], RANGE)
        hold[:] = (row, until, since) if is_near or until < since else (row, opens, closes)
    return holds


def _activity(rows: pl.LazyFrame) -> pl.DataFrame:
    moving = pl.max_horizontal("in_vehicle", "on_bicycle", "on_foot", "running", "walking") >= CONFIDENT
    sign = pl.when(moving).then(MOVED).when(pl.col("still") >= CONFIDENT).then(STILL)
    nowhere = pl.lit(None, pl.Float64)
    return (
        rows.select("track", "time", sign=sign, latitude=nowhere, longitude=nowhere)
        .drop_nulls("sign")
        .collect()
    )


def _radio(tracks: Tracks, rows: pl.LazyFrame, table: str) -> pl.DataFrame:
    """Each scan that sees an item known to stand in one spot, with that spot."""
    item, enough = RADIOS[table]
    seen = rows.drop_nulls(item).select("track", "time", item=pl.col(item).hash()).collect(engine="streaming")
    scans = seen.select("track", "time").unique().sort("track", "time")
    nearest = np.empty(scans.height, dtype=np.int64)
    times, edges = scans["time"].to_numpy(), np.searchsorted(scans["track"], np.arange(len(tracks.bounds)))
    for who in np.flatnonzero(np.diff(edges)):
        own, at = tracks.time[tracks.bounds[who] : tracks.bounds[who + 1]], slice(edges[who], edges[who + 1])
        nearest[at] = tracks.bounds[who] + np.searchsorted((own[1:] + own[:-1]) // 2, times[at])
    # A scan dates from a fix's spot only if the phone cannot have gone far in between.
    lag = np.abs(tracks.time[nearest] - times)
    other = np.clip(nearest + np.sign(times - tracks.time[nearest]), 0, len(tracks.time) - 1)
    lat, lon = tracks.latitude[nearest], tracks.longitude[nearest]
    is_settled = distance(lat, lon, tracks.latitude[other], tracks.longitude[other]) <= RANGE
    placed = scans.with_columns(latitude=lat, longitude=lon).filter(
        (lag <= MINUTE_MS / 2) | (is_settled & (lag <= NEAR_FIX))
    )
    keys, position = ["track", "item"], pl.col("latitude", "longitude")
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


@njit(cache=True)
def _walk(
    evidence: tuple[np.ndarray, ...],
    first: int,
    stop: int,
    step: int,
    held: int,
    lat: float,
    lon: float,
    limit: int,
) -> int:
    """How far from the instant `held`, forwards or backwards, the evidence keeps the phone at a position."""
    time, sign, lats, lons = evidence
    may_have_moved = False
    for row in range(first, stop, step):
        silence = abs(time[row] - held)
        if silence > limit or (sign[row] == BEACON and not is_within(lat, lon, lats[row], lons[row], RANGE)):
            break
        if sign[row] == BEACON:
            held, may_have_moved = time[row], False
        elif sign[row] == MOVED or silence > STILL_FOR:
            may_have_moved = True
        elif not may_have_moved:
            held = time[row]
    return held
