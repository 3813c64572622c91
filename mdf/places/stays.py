"""Stays from tracks, and places from stays."""

import numpy as np
import polars as pl
from numba import njit
from numba.extending import register_jitable

from mdf._utils.units import MINUTE_MS, SECOND_MS
from mdf.places.clustering import cluster
from mdf.places.fixes import to_tracks
from mdf.places.frames import as_fixes, like
from mdf.places.jumps import Fixes
from mdf.places.settings import PLACE_RADIUS, Settings
from mdf.places.silences import NO_HOLDS, inferred_holds, place_reaches, time_within
from mdf.places.sphere import is_within, wrapped
from mdf.places.tracks import Tracks
from mdf.readers.cells import Source
from mdf.schema import TABLES, TIME
from mdf.study.styles import check_style

JITTER = 0.95  # two fixes on a 5-minute timer are often 299 s apart
STRAY_TIME, STRAY_REACHES = 2 * MINUTE_MS, 3.0
BEST_ACCURACY = 10.0  # m; no fix weighs more than one as good as this
HEAVIEST_SILENCE = 1000  # fixes that the one before a silence can stand for


def find_stays(
    fixes: Source,
    *,
    radius: float | None = None,
    min_duration: float = Settings.min_duration,
    max_gap: float | None = None,
    max_accuracy: float = Settings.max_accuracy,
    logging: str | None = None,
) -> pl.DataFrame:
    """The `stays` table of a polars or pandas frame of fixes, in any order.

    It needs `time`, `latitude` and `longitude`, and uses `participant`, `accuracy`, `fix_time` and `device`
    if they are there. See `Settings` for the thresholds, in metres and minutes. It follows Li et al. (2008),
    but measures from the stay's centre and not its first fix, and ends a stay near its own last fix.

    `logging` is `timer`, `bursts` or `movement`, and is inferred for each phone by default. In a log on
    movement a silence that ends where it began is a stay, and `inferred` gives its seconds.
    """
    settings = Settings(radius, min_duration, max_gap, max_accuracy)
    given = as_fixes(fixes)
    style = None if logging is None else check_style(TABLES["location"], logging)
    stays = detect(to_tracks(given, max_accuracy, style=style), settings)
    return like(given, stays.select(TABLES["stays"].names).sort("participant", maintain_order=True))


def detect(tracks: Tracks, settings: Settings, holds: np.ndarray = NO_HOLDS) -> pl.DataFrame:
    """The stays, each with its `track`, its `first` and `last` rows, and its place's position.

    `holds` has a row (fix, until, since) for each gap that other sensors shorten: the phone stayed at that
    fix `until` one instant, and was at the next fix `since` another.
    """
    silent = inferred_holds(tracks, settings)
    bridges = holds[~np.isin(holds[:, 0], silent[:, 0])]
    holds = np.column_stack([np.vstack([bridges, silent]), np.repeat([0, 1], [len(bridges), len(silent)])])
    holds = holds[np.argsort(holds[:, 0])]
    # Untouched pages of these cost no memory.
    room = len(tracks.time) // 2 + 2 * len(holds) + 1
    spans, centres = np.empty((room, 4), dtype=np.int64), np.empty((room, 2))
    count = _scan(
        tracks.fixes,
        *(tracks.bounds, tracks.periods, tracks.max_gaps(settings), holds),
        *(float(settings.radius or 0), float(settings.min_duration * MINUTE_MS), spans, centres),
    )
    first, last, start, end = spans[:count].T.copy()
    track, (lat, lon) = tracks.track_of(first), centres[:count].T.copy()
    bridged, inferred = (time_within(tracks, gaps[:, 0], track, start, end) for gaps in (bridges, silent))
    reach = place_reaches(track, lat, lon, inferred)
    member, place_lat, place_lon = cluster(track, lat, lon, end - start, reach)
    lat, lon = np.where(reach > PLACE_RADIUS, (place_lat, place_lon), (lat, lon))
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
            "inferred": inferred / SECOND_MS,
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
def _held(holds: np.ndarray, time: np.ndarray, row: int) -> tuple[int, int, bool]:
    """What is left of the gap after `row`, and whether the rest is an inferred stay."""
    low, high = 0, len(holds)
    while low < high:
        middle = (low + high) // 2
        if holds[middle, 0] == row:
            return holds[middle, 1], holds[middle, 2], holds[middle, 3] > 0
        low, high = (middle + 1, high) if holds[middle, 0] < row else (low, middle)
    return time[row], time[row + 1], False


@register_jitable
def _towards(lat: float, lon: float, other_lat: float, other_lon: float, share: float) -> tuple[float, float]:
    return lat + share * (other_lat - lat), wrapped(lon + share * wrapped(other_lon - lon))


@njit(cache=True, nogil=True)
def _scan(
    fixes: Fixes,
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
        unheld = min(max_gap, shortest) if len(holds) else max_gap  # no gap as short as this has a hold
        while first < stop:
            last = first
            total = 1 / max(accuracy[first], BEST_ACCURACY) ** 2
            centre_lat, centre_lon = lat[first], lon[first]
            for row in range(first + 1, stop):
                gap = time[row] - time[row - 1]
                if gap > unheld:
                    until, since, is_inferred = _held(holds, time, row - 1)
                    if is_inferred and row - 1 == last:
                        # The log stopped at the spot, so that fix outweighs those of the way there.
                        repeats = min(gap / periods[track], HEAVIEST_SILENCE)
                        weight = repeats / max(accuracy[last], BEST_ACCURACY) ** 2
                        total += weight
                        centre_lat, centre_lon = _towards(
                            centre_lat, centre_lon, lat[last], lon[last], weight / total
                        )
                    if gap > max_gap and (since - until > max_gap or row - 1 > last):
                        break
                reach = radius or PLACE_RADIUS + accuracy[row]
                if is_within(centre_lat, centre_lon, lat[row], lon[row], reach):
                    # Strays that came back count too, or a centre that the approach dragged off stays off.
                    for member in range(last + 1, row + 1):
                        weight = 1 / max(accuracy[member], BEST_ACCURACY) ** 2
                        total += weight
                        centre_lat, centre_lon = _towards(
                            centre_lat, centre_lon, lat[member], lon[member], weight / total
                        )
                    last = row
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
                gap = time[first] - time[first - 1]
                before = min(gap, periods[track]) // 2
                if gap > unheld:
                    until, since, is_inferred = _held(holds, time, first - 1)
                    if is_inferred or gap > max_gap:
                        start, before = since if until < since else start, 0
            if last + 1 < stop:
                gap = time[last + 1] - time[last]
                after = min(gap, periods[track]) // 2
                if gap > unheld:
                    until, since, is_inferred = _held(holds, time, last)
                    if is_inferred or gap > max_gap:
                        end, after = until if until < since else end, 0
            if end - start >= JITTER * shortest and end - start + before + after >= shortest:
                spans[count, 0], spans[count, 1] = first, last
                spans[count, 2], spans[count, 3] = start - before, end + after
                centres[count, 0], centres[count, 1] = centre_lat, centre_lon
                count += 1
                first = last + 1
            else:
                # The tail of a failed attempt may be the head of a stay. Halving keeps the work linear.
                first = (first + last) // 2 + 1
    return count
