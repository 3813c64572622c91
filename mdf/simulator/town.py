"""A made-up town: homes, schools, workplaces and venues, and holiday resorts far from it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

CENTRE = (43.70, 10.60)  # latitude, longitude
METRES_PER_DEGREE = 111_195
LOT = 400  # metres between neighbouring places, so that no two merge into one stay
SITE_HALF_WIDTH = 180
HALL_HALF_WIDTH = 45
OFFICE_OFFSET = 100  # offices lie this far west of their site's centre, the meeting hall this far east
COMMUNITIES_PER_SITE = 3

VENUE_TAGS = {
    "cafe": ("amenity", "cafe"),
    "restaurant": ("amenity", "restaurant"),
    "gym": ("leisure", "fitness_centre"),
    "supermarket": ("shop", "supermarket"),
    "park": ("leisure", "park"),
    "cinema": ("amenity", "cinema"),
    "library": ("amenity", "library"),
    "pub": ("amenity", "pub"),
}
# Kilometres east and north of the town; each is on land.
RESORTS = ((152, -200), (32, 193), (-234, 152), (60, 89), (144, -66), (-114, 196))


class Place(NamedTuple):
    kind: str
    label: str
    east: float  # metres from the town's centre
    north: float


@dataclass(frozen=True)
class Town:
    places: list[Place]
    of_kind: dict[str, list[int]]
    half_width: float  # of the home region, in metres
    east: np.ndarray
    north: np.ndarray

    def name(self, place: int) -> str:
        return f"{self.places[place].kind}-{place}"

    def distance(self, one: int, other: int) -> float:
        return math.dist(self.places[one][2:], self.places[other][2:])


def degrees(east: np.ndarray, north: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude of points given in metres from the town's centre."""
    parallel = METRES_PER_DEGREE * math.cos(math.radians(CENTRE[0]))
    return CENTRE[0] + north / METRES_PER_DEGREE, CENTRE[1] + east / parallel


def make_town(rng: np.random.Generator, homes: int, communities: int) -> Town:
    sites = math.ceil(communities / 2 / COMMUNITIES_PER_SITE)
    kinds = ["school", "workplace"] * sites + ["home"] * homes + list(VENUE_TAGS) * (2 + homes // 12)
    side = max(14, math.ceil(math.sqrt(1.3 * len(kinds))))
    lots = np.column_stack(np.divmod(rng.permutation(side * side)[: len(kinds)], side))
    centres = (lots - (side - 1) / 2) * LOT + rng.uniform(-40, 40, lots.shape)

    places = []
    for kind, (east, north) in zip(kinds, centres.tolist(), strict=True):
        label = "free_time" if kind in VENUE_TAGS else kind
        places.append(Place(kind, label, east - OFFICE_OFFSET * (kind == "workplace"), north))
    office = places[kinds.index("workplace")]
    places.append(Place("meeting", "meeting", office.east + 2 * OFFICE_OFFSET, office.north))
    for east, north in RESORTS:
        for kind, step in (("hotel", 0), ("museum", 700), ("trattoria", -500)):
            places.append(Place(kind, "holiday", east * 1000.0 + step, north * 1000.0 + step / 2))

    of_kind: dict[str, list[int]] = {}
    for index, place in enumerate(places):
        of_kind.setdefault(place.kind, []).append(index)
    east_of, north_of = np.array([place[2:] for place in places]).T
    return Town(places, of_kind, side * LOT / 2 + 3000, east_of, north_of)
