"""The path through a participant's stays and the fixes between them, and the speeds along it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from mdf.features.data import Data
from mdf.features.whereabouts import find, from_home, homes_of
from mdf.study.timeline import LANE, Integers, Spans


class Steps(NamedTuple):
    """The steps of all journeys, each from the fix `origin` to the fix `target`."""

    origin: Integers
    target: Integers
    speed: np.ndarray  # m/s
    detour: np.ndarray  # m beyond the straight line
    passed: Integers  # the fixes outside stays that the path goes through


def _steps(data: Data) -> Steps:
    from mdf.places.paths import detours, steps_of

    found = data.once(find)
    at, (first, last) = found.fixes.time, found.stay_rows
    stops, resumes = np.searchsorted(at, found.silences.start), np.searchsorted(at, found.silences.end)
    # These spans are of row numbers. A journey goes on from each fix that no rest holds to the next.
    rests = Spans.of(np.r_[first, stops, found.last], np.r_[last, resumes, found.last + 1])
    journeys = Spans(np.array([0]), np.array([len(at)])) - rests.where(rests.start < rests.end)
    journeys = journeys.where(journeys.start < journeys.end)
    origin, target, speed = steps_of(found.fixes, journeys.start, journeys.end)
    passed = np.unique(np.r_[origin, target, found.last, resumes])
    pauses = np.searchsorted(at, found.between_bursts.start)
    detour = detours(found.fixes, origin, target, pauses)
    return Steps(origin, target, speed, detour, passed[~Spans(first, last + 1).holds(passed)])


def speeds(data: Data) -> pl.DataFrame:
    """Intervals with a `speed`: that from one fix to a later one, and 0 for the rest of a stay."""
    found = data.once(find)
    origin, target, speed, *_ = data.once(_steps)
    start, end = found.fixes.time[origin], found.fixes.time[target]
    still = Spans.of(found.stayed.start, found.stayed.end) - Spans.of(start, end)
    still = still.where(still.start < still.end)
    columns = {"at": np.r_[start, still.start], "end": np.r_[end, still.end]}
    rows = pl.DataFrame({**columns, "speed": np.r_[speed, np.zeros(len(still.start))]}, nan_to_null=True)
    return rows.drop_nulls("speed").sort("at")


def legs(data: Data) -> pl.DataFrame:
    """The straight pieces of the path: their `metres`, and how far from home each starts and ends.

    The path stands at the place from the start of a stay to its end, or noise would add kilometres a day.
    Nobody knows when a move across a gap was made, so it counts at the instant of arrival.
    """
    from mdf.places.sphere import distance

    found, since = data.once(find), data.once(homes_of)[0]
    stayed, steps = found.stayed, data.once(_steps)
    moves = since[stayed.holds(since)]  # the home can change in the middle of a stay
    visits = np.arange(len(stayed.start))
    stay = np.r_[visits, visits, np.searchsorted(stayed.start, moves, "right") - 1]
    # The end of one stay sorts before the start of the next.
    at = np.r_[found.fixes.time[steps.passed], stayed.end, stayed.start, moves]
    order = np.argsort(at, kind="stable")
    lat, lon = (
        np.r_[getattr(found.fixes, axis)[steps.passed], found.stays[f"place_{axis}"].to_numpy()[stay]][order]
        for axis in ("latitude", "longitude")
    )
    end, previous = at[order], np.maximum(np.arange(len(at)) - 1, 0)
    start = end[previous]
    metres = distance(lat[previous], lon[previous], lat, lon)
    np.add.at(metres, np.searchsorted(end, found.fixes.time[steps.target], "right") - 1, steps.detour)
    metres[np.diff(end // LANE, prepend=-1) > 0] = np.nan
    is_seen = (start < end) & (data.sensed("location", tails=False).within(start, end) == end - start)
    start, origin = np.where(is_seen, start, end), np.where(is_seen, previous, np.arange(len(at)))
    path = {
        "at": start,
        "end": end,
        "length": end - start,
        "metres": metres,
        "starts_from_home": from_home(data, start, lat[origin], lon[origin]),
        "ends_from_home": from_home(data, start, lat, lon),
    }
    return pl.DataFrame(path, nan_to_null=True)
