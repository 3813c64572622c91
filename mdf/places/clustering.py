"""Weighted points into clusters of bounded radius."""

import numpy as np
from numba import njit

from mdf.places.settings import PLACE_RADIUS
from mdf.places.sphere import DEGREE, is_within, wrapped

SHIFTS = 4


def cluster(
    owner: np.ndarray, lat: np.ndarray, lon: np.ndarray, weight: np.ndarray, reach: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's cluster, and that cluster's latitude and longitude. Owners share no cluster.

    The heaviest free point shifts to the weighted mean of those within 50 m, and claims them. Unlike DBSCAN
    this does not chain a street or a campus into one place. A point that is known less well
    may have a wider `reach`, in metres.
    """
    height = owner * 360.0 + lat  # sorting by this puts each owner's neighbours side by side
    order = np.argsort(height, kind="stable")
    weights = weight[order].astype(np.float64)
    found = np.full(len(lat), -1), np.empty(len(lat)), np.empty(len(lat))
    reach = np.full(len(lat), PLACE_RADIUS) if reach is None else reach[order]
    _claim(height[order], lat[order], lon[order], reach, weights, np.argsort(-weights, kind="stable"), *found)
    back = np.argsort(order)
    return found[0][back], found[1][back], found[2][back]


@njit(cache=True, nogil=True)
def _claim(
    height: np.ndarray,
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
        while low and height[seed] - height[low - 1] <= band:
            low -= 1
        while high < len(lat) and height[high] - height[seed] <= band:
            high += 1
        centre_lat, centre_lon = lat[seed], lon[seed]
        for _ in range(SHIFTS):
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
