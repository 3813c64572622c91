"""Which known place each fix is at, and how far it is from home and work."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdf.places.cleaning import is_usable
from mdf.places.settings import ASSUMED_ACCURACY, PLACE_RADIUS
from mdf.places.sphere import DEGREE, distance

MEASURES = ("place", "at_home", "at_work", "distance_from_home")
NOWHERE = -1
GRID = 5000  # cells per degree, about 20 m: fixes in one cell share their surroundings
_ROW = 360 * GRID + 1


class Atlas(NamedTuple):
    """Participant k has the places `bounds[k]` to `bounds[k + 1]`, from south to north."""

    bounds: np.ndarray
    number: np.ndarray
    latitude: np.ndarray
    longitude: np.ndarray
    anchors: np.ndarray  # (participant, home or work, latitude or longitude), NaN if unknown

    def positions(self, spots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and longitude of sorted spots. A spot is a place's row or, past those, a cell."""
        places, cells = np.split(spots, [np.searchsorted(spots, len(self.number))])
        north, east = np.divmod(cells - len(self.number), _ROW)
        return (
            np.append(self.latitude[places], (north - 90 * GRID) / GRID),
            np.append(self.longitude[places], (east - 180 * GRID) / GRID),
        )


@njit(cache=True, nogil=True)
def locate(
    atlas: Atlas, radius: float, vaguest: float, owner: np.ndarray, fixes: np.ndarray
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
        if not is_usable(lat, lon, accuracy, vaguest):
            continue
        cell = (round(lat * GRID) + 90 * GRID) * _ROW + round(lon * GRID) + 180 * GRID
        spots[row] = len(atlas.number) + cell
        if who < 0:
            continue
        error = accuracy if accuracy > 0 else ASSUMED_ACCURACY
        reach = nearest = radius or PLACE_RADIUS + error
        low, high = atlas.bounds[who], atlas.bounds[who + 1]
        for place in range(low + np.searchsorted(atlas.latitude[low:high], lat - reach / DEGREE), high):
            if atlas.latitude[place] > lat + nearest / DEGREE:
                break
            metres = distance(lat, lon, atlas.latitude[place], atlas.longitude[place])
            if metres <= nearest:
                nearest, spots[row], measures[0, row] = metres, place, atlas.number[place]
        for kind in range(2):
            metres = distance(lat, lon, atlas.anchors[who, kind, 0], atlas.anchors[who, kind, 1])
            if not np.isnan(metres):
                measures[1 + kind, row] = metres <= reach
            if kind == 0:
                measures[3, row] = metres
    return measures, spots
