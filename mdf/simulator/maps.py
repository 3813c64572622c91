"""The town as GeoJSON: points of interest and labelled zones."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mdf.simulator.town import HALL_HALF_WIDTH, OFFICE_OFFSET, SITE_HALF_WIDTH, VENUE_TAGS, Town, degrees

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


def write_pois(path: Path, town: Town, rng: np.random.Generator) -> None:
    """Every public place, and two that nobody visits 130 to 190 m from each place."""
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
