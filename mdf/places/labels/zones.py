"""Zones: the named areas that a researcher draws on a map, such as a school or the home region."""

from typing import Any

import numpy as np
import polars as pl

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError
from mdf.places.geometry import DEGREE
from mdf.places.map_files import MapLayer, name_of, read_layers
from mdf.readers.csv.cells import spelling
from mdf.schema import TABLES
from mdf.schema.places import LABELS

REGION = "region"
POINT_RADIUS = 75.0  # m
SPELLINGS = {spelling(label): label for label in (*LABELS, REGION)} | {
    "work": "workplace",
    "homeregion": REGION,
}


def read_zones(source: MapLayer) -> pl.DataFrame:
    """Rows of the `zones` table, smallest first. A zone's label is its `label`, or else its `name`."""
    import shapely

    name, rows = name_of(source), []
    for layer in read_layers(source, ("name", "label", "radius", "participant"), whole=True):
        if "participant" in layer and layer["participant"].notna().any():
            raise MdfError(
                f"{name} has a participant column, and zones hold for everyone. "
                f"Use {spelt('--homes', 'homes=')} for that."
            )
        for number, zone in enumerate(layer.astype(object).where(layer.notna(), None).to_dict("records"), 1):
            own_name, label = (str(zone.get(key) or "").strip() for key in ("name", "label"))
            if not (label := label or own_name):
                raise MdfError(
                    f"{name}, zone {number}: it has no `label` or `name`. Give it one, such as school."
                )
            label = SPELLINGS.get(spelling(label), label)
            rows.append((own_name or label, label, _area(zone, label, f"{name}, zone {number}")))
    rows.sort(key=lambda row: row[2].area)
    stored = [(own_name, label, shapely.to_wkb(area, hex=True)) for own_name, label, area in rows]
    return pl.DataFrame(stored, schema=TABLES["zones"].polars_schema, orient="row")


def _area(zone: dict[str, Any], label: str, where: str) -> Any:
    """A zone's shape as an area: a point becomes a circle, and a closed line a polygon."""
    import shapely
    from shapely.affinity import scale

    shape = shapely.force_2d(zone["geometry"])
    if shape.geom_type == "Point" and (label != REGION or zone.get("radius")):
        try:
            radius = float(zone.get("radius") or POINT_RADIUS) / DEGREE
        except ValueError:
            radius = 0
        if not 0 < radius < 90:
            raise MdfError(f"{where}: its radius is {zone['radius']!r}. Give a number of metres.")
        return scale(shape.buffer(radius), xfact=1 / np.cos(np.radians(shape.y)))
    if shape.geom_type == "LineString" and shape.is_closed:
        shape = shapely.Polygon(shape.coords)
    if not (shape := shapely.make_valid(shape)).area:
        raise MdfError(f"{where}: a {zone['geometry'].geom_type} encloses nothing. Draw it as a polygon.")
    return shape


class Zones:
    """Finds the zones in which positions lie."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.regions, self.named = rows.filter(label=REGION), rows.filter(pl.col("label") != REGION)

    def at(self, lat: np.ndarray, lon: np.ndarray) -> pl.DataFrame:
        """The name and label of the smallest zone that holds each position; null where none does."""
        return self.named.select(pl.col("name", "label").gather(_first_holding(self.named, lat, lon)))

    def in_region(self, lat: np.ndarray, lon: np.ndarray) -> pl.Series | None:
        """Whether each position is in the home region; None if there is no such zone."""
        return _first_holding(self.regions, lat, lon).is_not_null() if self.regions.height else None


def _first_holding(zones: pl.DataFrame, lat: np.ndarray, lon: np.ndarray) -> pl.Series:
    """For each position, the row of the first zone that holds it; null if none does."""
    found = np.full(len(lat), -1)
    if zones.height:
        import shapely

        order = np.argsort(lat)
        ascending = lat[order]
        for index, area in reversed(list(enumerate(shapely.from_wkb(zones["outline"].to_numpy())))):
            _, south, _, north = area.bounds
            rows = order[np.searchsorted(ascending, south) : np.searchsorted(ascending, north, side="right")]
            shapely.prepare(area)
            found[rows[shapely.intersects_xy(area, lon[rows], lat[rows])]] = index
    return pl.Series(found).replace(-1, None)
