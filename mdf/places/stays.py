"""Stays from tracks, and places from stays."""

import numpy as np
import polars as pl
from numba import njit
from numba.extending import register_jitable

from mdf.places.clustering import cluster
from mdf.places.fixes import Tracks, to_tracks
from mdf.places.frames import as_fixes, like
from mdf.places.settings import PLACE_RADIUS, Settings
from mdf.places.sphere import is_within, wrapped
from mdf.readers.cells import Source
from mdf.schema import TABLES, TIME
from mdf.units import MINUTE_MS, SECOND_MS

JITTER = 0.95  # two fixes on a 5-minute timer are often 299 s apart
STRAY_TIME, STRAY_REACHES = 2 * MINUTE_MS, 3.0
BEST_ACCURACY = 10.0  # m; no fix weighs more than one as good as this
NO_HOLDS = np.empty((0, 3), dtype=np.int64)


def find_stays(
    fixes: Source,
    *,
    radius: float | None = None,
    min_duration: float = Settings.min_duration,
    max_gap: float | None = None,
    max_accuracy: float = Settings.max_accuracy,
) -> pl.DataFrame:
    """The `stays` table of a polars or pandas frame of fixes, in any order.

    It needs `time`, `latitude` and `longitude`, and uses `participant`, `accuracy`, `fix_time` and `device`
    if they are there. See `Settings` for the thresholds, in metres and minutes. It follows Li et al. (2008),
    but measures from the stay's centre and not its first fix, and ends a stay near its own last fix.
    """
    settings = Settings(radius, min_duration, max_gap, max_accuracy)
    given = as_fixes(fixes)
    stays = detect(to_tracks(given, max_accuracy), settings)
    return like(given, stays.select(TABLES["stays"].names).sort("participant", maintain_order=True))


def detect(tracks: Tracks, settings: Settings, holds: np.ndarray = NO_HOLDS) -> pl.DataFrame:
    """The stays, each with its `track`, its `first` and `last` rows, and its place's position.

    `holds` has a row (fix, until, since) for each gap that other sensors shorten: the phone stayed at that
    fix `until` one instant, and was at the next fix `since` another.
    """
    # Untouched pages of these cost no memory.
    room = len(tracks.time) // 2 + 2 * len(holds) + 1
    spans, centres = np.empty((room, 5), dtype=np.int64), np.empty((room, 2))
    count = _scan(
        (tracks.time, tracks.latitude, tracks.longitude, tracks.accuracy),
        *(tracks.bounds, tracks.periods, tracks.max_gaps(settings), holds),
        *(float(settings.radius or 0), float(settings.min_duration * MINUTE_MS), spans, centres),
    )
    first, last, start, end, bridged = spans[:count].T.copy()
    track, (lat, lon) = tracks.track_of(first), centres[:count].T.copy()
    member, place_lat, place_lon = cluster(track, lat, lon, end - start)
    _, first_visits, visit = np.unique(member, return_index=True, return_inverse=True)
    number = np.searchsorted(np.sort(first_visits), first_visits)[visit]
    return pl.DataFrame(
        {
            "participant": tracks.names.gather(track),
            "start": pl.Series(start).cast(TIME),
            "end": pl.Series(end).cast(TIME),
            "place": number - number[np.searchsorted(track, track)],
            "latitude": lat,
            "longitude": lon,
            "fixes": last - first + 1,
            "bridged": bridged / SECOND_MS,
            "track": track,
            "first": first,
            "last": last,
            "place_latitude": place_lat,
            "place_longitude": place_lon,
        }
    )


def places_of(stays: pl.DataFrame) -> pl.DataFrame:
    """One row per place of what `detect` returns."""
    return stays.group_by("participant", "place", maintain_order=True).agg(
        latitude=pl.first("place_latitude"),
        longitude=pl.first("place_longitude"),
        stays=pl.len(),
        duration=(pl.col("end") - pl.col("start")).dt.total_milliseconds().sum() / SECOND_MS,
    )


@register_jitable
def _held(holds: np.ndarray, time: np.ndarray, row: int) -> tuple[int, int]:
    """What is left of the gap after `row`."""
    low, high = 0, len(holds)
    while low < high:
        middle = (low + high) // 2
        if holds[middle, 0] == row:
            return holds[middle, 1], holds[middle, 2]
        low, high = (middle + 1, high) if holds[middle, 0] < row else (low, middle)
    return time[row], time[row + 1]


@njit(cache=True, nogil=True)
def _scan(
    fixes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    bounds: np.ndarray,
    periods: np.ndarray,
    max_gaps: np.ndarray,
    holds: np.ndarray,
    radius: float,
    shortest: float,
    spans: np.ndarray,
    centres: np.ndarray,
) -> int:
    time, lat, lon, accuracy = fixes
    count = 0
    for track in range(len(periods)):
        first, stop, max_gap = bounds[track], bounds[track + 1], max_gaps[track]
        while first < stop:
            last, bridged = first, 0
            total = 1 / max(accuracy[first], BEST_ACCURACY) ** 2
            centre_lat, centre_lon = lat[first], lon[first]
            for row in range(first + 1, stop):
                gap = time[row] - time[row - 1]
                if gap > max_gap:
                    until, since = _held(holds, time, row - 1)
                    if since - until > max_gap or row - 1 > last:
                        break
                reach = radius or PLACE_RADIUS + accuracy[row]
                if is_within(centre_lat, centre_lon, lat[row], lon[row], reach):
                    # Strays that came back count too, or a centre that the approach dragged off stays off.
                    for member in range(last + 1, row + 1):
                        weight = 1 / max(accuracy[member], BEST_ACCURACY) ** 2
                        total += weight
                        centre_lat += weight / total * (lat[member] - centre_lat)
                        centre_lon = wrapped(centre_lon + weight / total * wrapped(lon[member] - centre_lon))
                    last, bridged = row, bridged + gap * (gap > max_gap)
                # Noise strays briefly and not far, and comes back. Anything else is a departure.
                elif (
                    gap > max_gap
                    or time[row] - time[last + 1] > STRAY_TIME
                    or not is_within(centre_lat, centre_lon, lat[row], lon[row], STRAY_REACHES * reach)
                ):
                    break

            # An arrival or departure lies between two fixes, so the stay gets up to half a period of that.
            start, end, before, after = time[first], time[last], 0, 0
            if first > bounds[track]:
                if time[first] - time[first - 1] <= max_gap:
                    before = min(time[first] - time[first - 1], periods[track]) // 2
                else:
                    until, since = _held(holds, time, first - 1)
                    start = since if until < since else start
            if last + 1 < stop:
                if time[last + 1] - time[last] <= max_gap:
                    after = min(time[last + 1] - time[last], periods[track]) // 2
                else:
                    until, since = _held(holds, time, last)
                    end = until if until < since else end
            if end - start >= JITTER * shortest and end - start + before + after >= shortest:
                spans[count, 0], spans[count, 1] = first, last
                spans[count, 2], spans[count, 3] = start - before, end + after
                spans[count, 4] = bridged + time[first] - start + end - time[last]
                centres[count, 0], centres[count, 1] = centre_lat, centre_lon
                count += 1
                first = last + 1
            else:
                # The tail of a failed attempt may be the head of a stay. Halving keeps the work linear.
                first = (first + last) // 2 + 1
    return count
