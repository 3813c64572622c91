"""Distances on the Earth, right across the antimeridian. Kernels can call those that are `jitable`."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

EARTH_RADIUS = 6_371_008.8  # m
DEGREE = EARTH_RADIUS * math.pi / 180  # m


@register_jitable
def distance(lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    """Great-circle metres, between numbers or arrays of them."""
    half = math.pi / 360
    across = np.cos(2 * half * lat1) * np.cos(2 * half * lat2) * np.sin(half * (lon2 - lon1)) ** 2
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(np.minimum(np.sin(half * (lat2 - lat1)) ** 2 + across, 1.0)))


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
    """Metres from the Earth's centre, (n, 3), in which a k-d tree finds neighbours anywhere."""
    lat, lon = np.radians(latitude), np.radians(longitude)
    from_axis = np.cos(lat)
    return EARTH_RADIUS * np.array([from_axis * np.cos(lon), from_axis * np.sin(lon), np.sin(lat)]).T
