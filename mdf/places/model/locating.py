"""Finding the known place at which each fix lies, and its distance from home.

Fixes that share their surroundings share a number, their spot, so that POIs are looked up once for them all.
A spot is the row of a known place or, past those rows, a cell of a fine grid.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdf.places.fixes.cleaning import is_usable
from mdf.places.geometry import DEGREE, distance
from mdf.places.settings import ASSUMED_ACCURACY, PLACE_RADIUS

MEASURES = ("place", "at_home", "at_work", "distance_from_home")
NOWHERE = -1
GRID = 5000  # cells per degree, about 20 m: fixes in one cell share their surroundings
_CELLS_IN_ROW = 360 * GRID + 1


class PlaceIndex(NamedTuple):
    """Everyone's places. Person k has the rows `bounds[k]` to `bounds[k + 1]`, from south to north."""

    bounds: np.ndarray
    number: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray
    anchors: np.ndarray  # (participant, home or work, latitude or longitude), NaN if unknown

    def positions(self, spots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and longitude of sorted spots."""
        places, cells = np.split(spots, [np.searchsorted(spots, len(self.number))])
        north, east = np.divmod(cells - len(self.number), _CELLS_IN_ROW)
        return (
            np.append(self.latitude[places], (north - 90 * GRID) / GRID),
            np.append(self.longitude[places], (east - 180 * GRID) / GRID),
        )


@njit(cache=True, nogil=True)
def locate(
    index: PlaceIndex, radius: float, max_accuracy: float, owner: np.ndarray, fixes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the columns (latitude, longitude, accuracy) of `fixes`: their MEASURES, and their spots.

    An `owner` of -1 is a stranger. A measure that is unknown is NaN, and an unsound fix is NOWHERE.
    """
    measures, spots = np.empty((len(MEASURES), len(owner))), np.empty(len(owner), np.int64)
    for row in range(len(owner)):
        who, lat, lon, accuracy = owner[row], fixes[0, row], fixes[1, row], fixes[2, row]
        for measure in range(len(MEASURES)):
            measures[measure, row] = np.nan
        spots[row] = NOWHERE
        if not is_usable(lat, lon, accuracy, max_accuracy):
            continue
        cell = (round(lat * GRID) + 90 * GRID) * _CELLS_IN_ROW + round(lon * GRID) + 180 * GRID
        spots[row] = len(index.number) + cell
        if who < 0:
            continue
        error = accuracy if accuracy > 0 else ASSUMED_ACCURACY
        reach = nearest = radius or PLACE_RADIUS + error
        low, high = index.bounds[who], index.bounds[who + 1]
        for place in range(low + np.searchsorted(index.latitude[low:high], lat - reach / DEGREE), high):
            if index.latitude[place] > lat + nearest / DEGREE:
                break
            metres = distance(lat, lon, index.latitude[place], index.longitude[place])
            if metres <= nearest:
                nearest, spots[row], measures[0, row] = metres, place, index.number[place]
        for kind in range(2):  # home, then work
            metres = distance(lat, lon, index.anchors[who, kind, 0], index.anchors[who, kind, 1])
            if not np.isnan(metres):
                measures[1 + kind, row] = metres <= reach
            if kind == 0:
                measures[3, row] = metres
    return measures, spots
