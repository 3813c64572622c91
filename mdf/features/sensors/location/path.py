"""The path through a participant's stays and the fixes between them, and the speeds along it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from mdf.features.engine.sensing import SensorLogs
from mdf.features.engine.stays import mobility_of
from mdf.features.sensors.location.rows import homes, metres_from_home
from mdf.study.timeline import Integers, Spans, Timeline


class _TripSteps(NamedTuple):
    """The steps of all trips. Each goes from the fix with the index `origin` to the fix `target`."""

    origin: Integers
    target: Integers
    speed: np.ndarray  # m/s
    detour: np.ndarray  # metres beyond the straight line
    waypoints: Integers  # the fixes outside stays that the path goes through


def _trip_steps(logs: SensorLogs) -> _TripSteps:
    from mdf.places.fixes.trips import detours, steps_of

    mobility = mobility_of(logs)
    at, before_gaps = mobility.fixes.time, mobility.before_gaps
    first_of_stay, last_of_stay = mobility.stay_fixes
    before_silence = np.searchsorted(at, mobility.silences.start)
    after_silence = np.searchsorted(at, mobility.silences.end)
    # These spans are of the fixes' indices. A trip goes on from any fix that is not in a stay or before a
    # gap.
    halts = Spans.of(
        np.r_[first_of_stay, before_silence, before_gaps], np.r_[last_of_stay, after_silence, before_gaps + 1]
    )
    trips = Spans(np.array([0]), np.array([len(at)])) - halts.where(halts.lengths > 0)
    trips = trips.where(trips.lengths > 0)
    origin, target, speed = steps_of(mobility.fixes, trips.start, trips.end)
    detour = detours(mobility.fixes, origin, target, np.searchsorted(at, mobility.between_bursts.start))
    waypoints = np.unique(np.r_[origin, target, before_gaps, after_silence])
    is_in_stay = Spans(first_of_stay, last_of_stay + 1).holds(waypoints)
    return _TripSteps(origin, target, speed, detour, waypoints[~is_in_stay])


def speeds(logs: SensorLogs) -> pl.DataFrame:
    """Intervals with a `speed`, which is that from one fix to a later one, or 0 for the rest of a stay."""
    mobility, steps = mobility_of(logs), logs.once(_trip_steps)
    start, end = mobility.fixes.time[steps.origin], mobility.fixes.time[steps.target]
    still = mobility.in_stays - Spans.of(start, end)
    still = still.where(still.lengths > 0)
    columns = {
        "at": np.r_[start, still.start],
        "end": np.r_[end, still.end],
        "speed": np.r_[steps.speed, np.zeros(len(still.start))],
    }
    return pl.DataFrame(columns, nan_to_null=True).drop_nulls("speed").sort("at")


def legs(logs: SensorLogs) -> pl.DataFrame:
    """The straight legs of the path, with their `metres` and how far from home each starts and ends.

    Nobody knows when a move across a gap was made, so it counts at the instant of arrival.
    """
    from mdf.places.geometry import distance

    end, latitude, longitude = _corners(logs)
    corner = np.arange(len(end))
    previous = np.maximum(corner - 1, 0)
    start = end[previous]
    metres = distance(latitude[previous], longitude[previous], latitude, longitude)
    steps = logs.once(_trip_steps)
    leg_of_step = np.searchsorted(end, mobility_of(logs).fixes.time[steps.target], "right") - 1
    np.add.at(metres, leg_of_step, steps.detour)
    metres[Timeline.is_first(end)] = np.nan
    is_seen = (start < end) & (logs.sensed("location", tails=False).within(start, end) == end - start)
    start, origin = np.where(is_seen, start, end), np.where(is_seen, previous, corner)
    columns = {
        "at": start,
        "end": end,
        "length": end - start,
        "metres": metres,
        "starts_from_home": metres_from_home(logs, start, latitude[origin], longitude[origin]),
        "ends_from_home": metres_from_home(logs, start, latitude, longitude),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _corners(logs: SensorLogs) -> tuple[Integers, np.ndarray, np.ndarray]:
    """The sorted `at`, latitude and longitude of the points that the path joins.

    The path stands at the place from the start of a stay to its end, or noise would add kilometres a day.
    """
    mobility, waypoints = mobility_of(logs), logs.once(_trip_steps).waypoints
    fixes, stays = mobility.fixes, mobility.stay_spans
    home_since, _, _ = logs.once(homes)
    new_homes = home_since[stays.holds(home_since)]  # the home can change in the middle of a stay
    # In this order, the end of one stay sorts before the start of the next.
    at = np.r_[fixes.time[waypoints], stays.end, stays.start, new_homes]
    each_stay = np.arange(len(stays.start))
    stay = np.r_[each_stay, each_stay, np.searchsorted(stays.start, new_homes, "right") - 1]
    latitude = np.r_[fixes.latitude[waypoints], mobility.stays["place_latitude"].to_numpy()[stay]]
    longitude = np.r_[fixes.longitude[waypoints], mobility.stays["place_longitude"].to_numpy()[stay]]
    order = np.argsort(at, kind="stable")
    return at[order], latitude[order], longitude[order]
