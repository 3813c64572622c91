"""A made-up town with homes, schools, workplaces, venues and far-off resorts, and its maps as GeoJSON."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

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


TAGS = VENUE_TAGS | {
    "school": ("amenity", "school"),
    "workplace": ("office", "research"),
    "meeting": ("amenity", "conference_centre"),
    "hotel": ("tourism", "hotel"),
    "museum": ("tourism", "museum"),
    "trattoria": ("amenity", "restaurant"),
}
BUILDING_HALF_WIDTH = {"school": 70, "workplace": 60, "park": 90, "supermarket": 35}
UNVISITED = (
    ("amenity", "pharmacy"),
    ("amenity", "bank"),
    ("amenity", "place_of_worship"),
    ("amenity", "fuel"),
    ("shop", "bakery"),
    ("shop", "clothes"),
    ("leisure", "playground"),
    ("highway", "bus_stop"),
)


class TownPlace(NamedTuple):
    kind: str
    label: str
    east: float  # metres from the town's centre
    north: float

    @property
    def position(self) -> tuple[float, float]:
        return self.east, self.north


@dataclass(frozen=True)
class Town:
    """Everywhere else, a place is known by its index in `places`."""

    places: list[TownPlace]
    of_kind: dict[str, list[int]]
    half_width: float  # of the home region, in metres
    east: np.ndarray
    north: np.ndarray

    def name(self, place: int) -> str:
        return f"{self.places[place].kind}-{place}"

    def distance(self, one: int, other: int) -> float:
        return math.dist(self.places[one].position, self.places[other].position)


def degrees(east: np.ndarray, north: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude of points given in metres from the town's centre."""
    parallel = METRES_PER_DEGREE * math.cos(math.radians(CENTRE[0]))
    return CENTRE[0] + north / METRES_PER_DEGREE, CENTRE[1] + east / parallel


def make_town(rng: np.random.Generator, homes: int, communities: int) -> Town:
    sites = math.ceil(communities / 2 / COMMUNITIES_PER_SITE)
    kinds = ["school", "workplace"] * sites + ["home"] * homes + list(VENUE_TAGS) * (2 + homes // 12)
    # Each place gets a lot of its own in a square grid.
    side = max(14, math.ceil(math.sqrt(1.3 * len(kinds))))
    lots = np.column_stack(np.divmod(rng.permutation(side * side)[: len(kinds)], side))
    centres = (lots - (side - 1) / 2) * LOT + rng.uniform(-40, 40, lots.shape)

    places = []
    for kind, (east, north) in zip(kinds, centres.tolist(), strict=True):
        label = "free_time" if kind in VENUE_TAGS else kind
        places.append(TownPlace(kind, label, east - OFFICE_OFFSET * (kind == "workplace"), north))
    office = places[kinds.index("workplace")]
    places.append(TownPlace("meeting", "meeting", office.east + 2 * OFFICE_OFFSET, office.north))
    for east, north in RESORTS:
        for kind, step in (("hotel", 0), ("museum", 700), ("trattoria", -500)):
            places.append(TownPlace(kind, "holiday", east * 1000.0 + step, north * 1000.0 + step / 2))

    of_kind: dict[str, list[int]] = {}
    for index, place in enumerate(places):
        of_kind.setdefault(place.kind, []).append(index)
    east_of, north_of = np.array([place.position for place in places]).T
    return Town(places, of_kind, side * LOT / 2 + 3000, east_of, north_of)


def write_pois(path: Path, town: Town, rng: np.random.Generator) -> None:
    """Write every public place, and two POIs that nobody visits at 130 to 190 m from each place."""
    features = []
    for index, place in enumerate(town.places):
        if place.kind in TAGS:
            key, value = TAGS[place.kind]
            half_width = BUILDING_HALF_WIDTH.get(place.kind, 0)
            features.append(
                _feature(place.east, place.north, half_width, {key: value, "name": town.name(index)})
            )
        if place.kind in ("workplace", "meeting"):
            continue
        for angle, distance in rng.uniform((0, 130), (2 * np.pi, 190), (2, 2)):
            key, value = UNVISITED[rng.integers(len(UNVISITED))]
            east, north = place.east + distance * np.cos(angle), place.north + distance * np.sin(angle)
            features.append(_feature(east, north, 0, {key: value, "name": f"{value}-{len(features)}"}))
    _write(path, features)


def write_zones(path: Path, town: Town) -> None:
    features = [_feature(0, 0, town.half_width, {"name": "region", "label": "region"})]
    for kind in ("school", "workplace", "meeting"):
        for index in town.of_kind[kind]:
            place = town.places[index]
            east = place.east + OFFICE_OFFSET * (kind == "workplace")
            name, half_width = (
                (kind, HALL_HALF_WIDTH) if kind == "meeting" else (town.name(index), SITE_HALF_WIDTH)
            )
            features.append(_feature(east, place.north, half_width, {"name": name, "label": kind}))
    _write(path, features)


def _feature(east: float, north: float, half_width: float, properties: dict[str, str]) -> dict[str, Any]:
    """A square, or a point if it has no width."""
    latitude, longitude = degrees(
        east + half_width * np.array([-1, 1, 1, -1, -1]), north + half_width * np.array([-1, -1, 1, 1, -1])
    )
    ring = np.column_stack([longitude, latitude]).round(7).tolist()
    kind, coordinates = ("Polygon", [ring]) if half_width else ("Point", ring[0])
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": kind, "coordinates": coordinates},
    }


def _write(path: Path, features: list[dict[str, Any]]) -> None:
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
