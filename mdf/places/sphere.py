"""Distances on the Earth, right across the antimeridian."""

import math

import numpy as np
from numba import njit

EARTH_RADIUS = 6_371_008.8  # m
DEGREE = EARTH_RADIUS * math.pi / 180  # m


def distance(lat1: np.ndarray, lon1: np.ndarray, lat2: np.ndarray, lon2: np.ndarray) -> np.ndarray:
    """Great-circle metres. It takes scalars too."""
    half = math.pi / 360
    across = np.cos(2 * half * lat1) * np.cos(2 * half * lat2) * np.sin(half * (lon2 - lon1)) ** 2
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(np.minimum(np.sin(half * (lat2 - lat1)) ** 2 + across, 1.0)))


metres = njit(cache=True)(distance)


@njit(cache=True)
def wrapped(degrees: float) -> float:
    """A longitude, or the difference of two, brought within -180 to 180."""
    return degrees - 360 if degrees > 180 else degrees + 360 if degrees < -180 else degrees


@njit(cache=True)
def is_within(lat1: float, lon1: float, lat2: float, lon2: float, radius: float) -> bool:
    """Whether two points are at most `radius` metres apart, on the local plane. Most need no cosine."""
    north, east, limit = lat2 - lat1, wrapped(lon2 - lon1), (radius / DEGREE) ** 2
    if north * north + east * east <= limit:
        return True
    return north * north + (east * math.cos(math.radians(lat1))) ** 2 <= limit


def in_space(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Metres from the Earth's centre, (n, 3), in which a k-d tree finds neighbours anywhere."""
    lat, lon = np.radians(latitude), np.radians(longitude)
    return EARTH_RADIUS * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
