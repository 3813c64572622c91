"""Distances between positions on the Earth, and clusters of nearby ones.

All of it holds across the antimeridian. Compiled kernels can call the functions that are `jitable`.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from mdf.places.settings import PLACE_RADIUS

EARTH_RADIUS = 6_371_008.8  # m
DEGREE = EARTH_RADIUS * math.pi / 180  # m
MEAN_SHIFTS = 4  # the most times that a cluster's centre is moved


@register_jitable
def distance(lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    """The great-circle distance in metres, by the haversine formula. It takes numbers or arrays."""
    half = math.pi / 360  # turns degrees into half the angle in radians
    east_west = np.cos(2 * half * lat1) * np.cos(2 * half * lat2) * np.sin(half * (lon2 - lon1)) ** 2
    return (
        2 * EARTH_RADIUS * np.arcsin(np.sqrt(np.minimum(np.sin(half * (lat2 - lat1)) ** 2 + east_west, 1.0)))
    )


@register_jitable
def is_on_earth(lat: Any, lon: Any) -> Any:
    """Whether a position is possible. A receiver with no fix reports (0, 0)."""
    return (abs(lat) <= 90) & (abs(lon) <= 180) & (abs(lat) + abs(lon) > 1e-4)


@register_jitable
def wrapped(degrees: float) -> float:
    """A longitude, or the difference of two, brought within -180 to 180."""
    return degrees - 360 if degrees > 180 else degrees + 360 if degrees < -180 else degrees


@register_jitable
def is_within(lat1: float, lon1: float, lat2: float, lon2: float, radius: float) -> bool:
    """Whether two points are at most `radius` metres apart, on the local plane. Most need no cosine."""
    north, east, limit = lat2 - lat1, wrapped(lon2 - lon1), (radius / DEGREE) ** 2
    if north * north + east * east <= limit:
        return True
    if north * north > limit:
        return False
    return north * north + (east * math.cos(math.radians(lat1))) ** 2 <= limit


def in_space(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Each position as x, y and z in metres from the Earth's centre, which suits a k-d tree."""
    lat, lon = np.radians(latitude), np.radians(longitude)
    from_axis = np.cos(lat)
    return EARTH_RADIUS * np.array([from_axis * np.cos(lon), from_axis * np.sin(lon), np.sin(lat)]).T


def cluster_points(
    owner: np.ndarray, lat: np.ndarray, lon: np.ndarray, weight: np.ndarray, reach: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's cluster, and that cluster's latitude and longitude. Owners share no cluster.

    The heaviest free point shifts to the weighted mean of those within 50 m, and claims them. Unlike DBSCAN
    this does not chain a street or a campus into one place. A point that is known less well may have a
    wider `reach`, in metres.
    """
    sort_key = owner * 360.0 + lat  # sorting by this puts each owner's neighbours side by side
    order = np.argsort(sort_key, kind="stable")
    weights = weight[order].astype(np.float64)
    member, centre_lat, centre_lon = np.full(len(lat), -1), np.empty(len(lat)), np.empty(len(lat))
    reach = np.full(len(lat), PLACE_RADIUS) if reach is None else reach[order]
    seeds = np.argsort(-weights, kind="stable")
    _claim(sort_key[order], lat[order], lon[order], reach, weights, seeds, member, centre_lat, centre_lon)
    unsort = np.argsort(order)
    return member[unsort], centre_lat[unsort], centre_lon[unsort]


@njit(cache=True, nogil=True)
def _claim(
    sort_key: np.ndarray,
    lat: np.ndarray,
    lon: np.ndarray,
    reach: np.ndarray,
    weight: np.ndarray,
    seeds: np.ndarray,
    member: np.ndarray,
    lats: np.ndarray,
    lons: np.ndarray,
) -> None:
    """Fill in each point's seed in `member`, and its cluster's centre in `lats` and `lons`."""
    band = 2 * reach.max() / DEGREE if len(reach) else 0.0
    for seed in seeds:
        if member[seed] >= 0:
            continue
        low = high = seed
        while low and sort_key[seed] - sort_key[low - 1] <= band:
            low -= 1
        while high < len(lat) and sort_key[high] - sort_key[seed] <= band:
            high += 1
        centre_lat, centre_lon = lat[seed], lon[seed]
        for _ in range(MEAN_SHIFTS):
            total = north = east = 0.0
            for row in range(low, high):
                if member[row] < 0 and is_within(centre_lat, centre_lon, lat[row], lon[row], reach[row]):
                    total += weight[row]
                    north += weight[row] * (lat[row] - lat[seed])
                    east += weight[row] * wrapped(lon[row] - lon[seed])
            next_lat, next_lon = lat[seed] + north / total, wrapped(lon[seed] + east / total)
            if next_lat == centre_lat or not is_within(next_lat, next_lon, lat[seed], lon[seed], reach[seed]):
                break
            centre_lat, centre_lon = next_lat, next_lon
        for row in range(low, high):
            if member[row] < 0 and is_within(centre_lat, centre_lon, lat[row], lon[row], reach[row]):
                member[row], lats[row], lons[row] = seed, centre_lat, centre_lon
