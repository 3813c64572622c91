"""Stays that a log on movement shows by falling silent, and resuming where it stopped."""

import numpy as np
import polars as pl
from numba import njit

from mdf._utils.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from mdf.places.fixes.jumps import IN_THE_AIR, Fixes, metres_between, speed_between
from mdf.places.fixes.tracks import Tracks
from mdf.places.geometry import distance
from mdf.places.settings import CONFIDENT, PLACE_RADIUS, SHORTEST_GAP, PlaceSettings
from mdf.study.derived.derivation import SIGNS_OF_LIFE
from mdf.study.logs.hindsight import Logs
from mdf.study.logs.silence import between_changes
from mdf.study.logs.styles import FURTHEST_START, MOVEMENT, SAME_SPOT
from mdf.study.timeline import Integers, Spans, medians

NO_HOLDS = np.empty((0, 3), dtype=np.int64)
# A longer silence is an outage. The second limit holds while other sensors show that the phone is on.
LONGEST_ALONE, LONGEST_WITNESSED = 2 * DAY_MS, 4 * DAY_MS
# A receiver takes a while to find itself, and whoever drives off is by then further than SAME_SPOT.
COLD_START = 2 * MINUTE_MS
WALKING = 1.4  # m/s
EDGE = 10 * MINUTE_MS  # what happens this near to either end of a silence is part of arriving or leaving
MOST_VAGUE = 5  # a gap with more vague fixes than this is no silence
RIDES, SHORTEST_RIDE = ("in_vehicle", "on_bicycle"), 10 * MINUTE_MS
EARLIER_STAYS = 6  # a long stay is compared with this many before it
FEWEST_RETURNS = 3  # that it takes to judge how far off a logger stops
NIGHT = 6 * HOUR_MS


def inferred_holds(tracks: Tracks, settings: PlaceSettings) -> np.ndarray:
    """A row (fix, until, since) for each silence that was a stay, as `detect` takes them.

    The person stayed at that fix `until` one instant, and was at the next fix `since` another. Between those
    they were setting off, or the log was out. A `max_gap` that the user gave leaves no silence to infer.
    """
    if settings.max_gap:
        return NO_HOLDS
    rows = tracks.pauses[tracks.pause_styles == MOVEMENT]
    rows = rows[tracks.time[rows + 1] - tracks.time[rows] <= LONGEST_WITNESSED]
    if not len(rows):
        return NO_HOLDS
    track, opens, closes = tracks.track_of(rows), tracks.time[rows], tracks.time[rows + 1]
    until, since = _departures(tracks.fixes, rows, tracks.bounds[track + 1]), closes
    low, high = tracks.position(track, opens), tracks.position(track, closes)
    is_stay = until - opens > settings.min_duration * MINUTE_MS
    vague = np.sort(tracks.position(*tracks.vague))
    vague_fixes = np.searchsorted(vague, high - EDGE) - np.searchsorted(vague, low + EDGE)
    is_stay &= vague_fixes <= MOST_VAGUE
    if (is_long := is_stay & (high - low > LONGEST_ALONE)).any():
        unwitnessed = high - low - _witnessed(tracks.logs).within(low, high)
        is_stay &= ~is_long | (unwitnessed <= DAY_MS)

    # A ride that left no fix shows an outage of the log, as does a phone that was off.
    off, rides, silent = tracks.logs.off(), _rides(tracks.logs), Spans.of(low + 1, high)
    is_inside = silent.within(rides.start - EDGE, rides.end + EDGE) == rides.end - rides.start + 2 * EDGE
    rides = rides.where(is_inside)
    if (was_off := (off.within(low, high) > SHORTEST_GAP) | (rides.within(low, high) > 0)).any():
        off = Spans.union(off, rides)
        goes_off, comes_on = off.next_start(low - 1), off.end[np.searchsorted(off.start, high) - 1]
        until = np.where(was_off, np.minimum(until, opens + (goes_off.clip(max=high) - low)), until)
        is_same = metres_between(tracks.fixes, rows, rows + 1) <= PLACE_RADIUS + tracks.accuracy[rows + 1]
        since = np.where(was_off & is_same, closes - (high - comes_on.clip(max=high)), since)
    return np.column_stack([rows, until, since])[is_stay]


def _rides(logs: Logs) -> Spans:
    """When the activity log saw someone in a vehicle or on a bicycle for a good while."""
    if not logs.source.has("activity"):
        return Spans.union()
    rows = logs.rows("activity", *RIDES).filter(pl.max_horizontal(RIDES) >= CONFIDENT)
    rides = Spans.of(rows["at"].to_numpy(), rows["end"].to_numpy())
    return rides.where(rides.end - rides.start >= SHORTEST_RIDE)


def _witnessed(logs: Logs) -> Spans:
    """When other sensors than location show that the phone was on."""
    others = (table for table in SIGNS_OF_LIFE if table != "location" and logs.source.has(table))
    return Spans.union(*(between_changes(logs.once(Logs.times, table)) for table in others))


@njit(cache=True, nogil=True)
def _departures(fixes: Fixes, rows: Integers, stops: Integers) -> Integers:
    """When the person set off towards the fix after each row; at once, if that fix is somewhere else."""
    time = fixes.time
    until = time[rows]
    for silence, row in enumerate(rows):
        resumed = later = row + 1
        while later + 1 < stops[silence] and time[later] - time[resumed] < MINUTE_MS // 2:
            later += 1
        pace = max(speed_between(fixes, resumed, later), WALKING) if later > resumed else WALKING
        metres = metres_between(fixes, row, resumed)
        before_first_fix = min(pace * COLD_START / SECOND_MS, FURTHEST_START)  # metres that go unlogged
        if pace <= IN_THE_AIR and metres <= max(SAME_SPOT, before_first_fix):
            until[silence] = time[resumed] - 1 - int(SECOND_MS * metres / pace)
    return until


def gaps_after(tracks: Tracks, rows: Integers) -> Spans:
    """The time from each of `rows` to the next fix, on the timeline."""
    track = tracks.track_of(rows)
    return Spans.of(tracks.position(track, tracks.time[rows]), tracks.position(track, tracks.time[rows + 1]))


def time_within(tracks: Tracks, rows: Integers, track: Integers, start: Integers, end: Integers) -> Integers:
    """The milliseconds of each interval that lie in the gaps after `rows`."""
    if not len(rows):
        return np.zeros_like(start)
    return gaps_after(tracks, rows).within(tracks.position(track, start), tracks.position(track, end))


def place_reaches(track: Integers, lat: np.ndarray, lon: np.ndarray, inferred: Integers) -> np.ndarray:
    """How far each stay may lie from its place's centre, in metres.

    A log on movement stops short of the spot, on whichever side it is reached from. A trip logger may stop
    further off still, and how far its long stays fall from the nearest of the few before them shows how far.
    """
    least = np.where(inferred > 0, 2 * PLACE_RADIUS, PLACE_RADIUS)
    long = np.flatnonzero(inferred >= HOUR_MS)
    if not len(long):
        return least
    nearest = np.full(len(long), np.inf)
    for lag in range(1, EARLIER_STAYS + 1):
        later, earlier = long[lag:], long[:-lag]
        apart = distance(lat[later], lon[later], lat[earlier], lon[earlier])
        nearest[lag:] = np.minimum(nearest[lag:], np.where(track[later] == track[earlier], apart, np.inf))
    is_return, people = nearest <= SAME_SPOT, track[-1] + 1
    who = track[long[is_return]]
    usual_miss = medians(who, nearest[is_return].astype(np.int64), people)
    usual_miss *= np.bincount(who, minlength=people) >= FEWEST_RETURNS
    # People spend nights and working days at few places, so those stays can reach further without mixing.
    factor = np.select([inferred >= NIGHT, inferred > 0], [5, 2], 0)
    return (factor * usual_miss[track]).clip(least, SAME_SPOT)
