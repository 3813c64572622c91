"""Reading points of interest, and sorting their OpenStreetMap tags into categories."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.arguments import checks_types, spelt
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike
from mdf.inputs import Columns, Frame, to_polars
from mdf.inputs.frames import check_columns
from mdf.places.map_files import name_of, read_layers
from mdf.readers.csv.cells import read_cells, spelling
from mdf.readers.csv.table import SYNONYMS, parse_cells, read_table
from mdf.schema import TABLES, Column, Privacy
from mdf.schema.columns import LATITUDE, LONGITUDE
from mdf.schema.places import POI_CATEGORIES

TAGS = Path(__file__).with_name("poi_tags.csv")
ANY, IGNORED = "*", "none"  # in a file of tags: the value that matches all, and the category to leave out
CLASSES = ("category", "type", "fclass")  # columns that hold a category, or a tag's value with no key
BUNDLES = ("other_tags", "tags")  # columns that hold many tags, as GDAL's hstore or as JSON
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")


@checks_types
def read_pois(
    data: "PathLike | Frame", tags: PathLike | None = None, *, columns: Columns = None
) -> pl.DataFrame:
    """Read points of interest, and sort them into mdf's categories.

    Features that fit no category are left out. A line or a polygon is counted at a point on it.

    Args:
        data: An .osm.pbf, GeoJSON, GeoPackage, GeoParquet or CSV file, or a frame or GeoDataFrame. Features
            need a position, and OpenStreetMap tags or a `category`.
        tags: A CSV file of `key`, `value` and `category`, whose rows come before the built-in ones.
        columns: The frame's names for `latitude`, `longitude` and `category`, as in `{"category": "kind"}`.

    Returns:
        Rows as in the `pois` table: `category`, `latitude`, `longitude` and `outline`.

    Example:
        >>> import polars as pl
        >>> venues = pl.DataFrame({"lat": [43.72], "lon": [10.40], "amenity": ["pub"]})
        >>> mdf.places.read_pois(venues)["category"].to_list()
        ['nightlife']
    """
    if hasattr(data, "crs"):  # a GeoDataFrame would lose its geometry in polars
        check_columns(columns, ["category"], [data])
        data = data.assign(**{ours: data[theirs] for ours, theirs in (columns or {}).items()})  # type: ignore[index, union-attr]
    elif isinstance(data, str | os.PathLike):
        check_columns(columns, (), [])
    else:
        data = to_polars(data, ["latitude", "longitude", "category"], columns)
    return read_and_count_pois(data, tags)[0]


def read_and_count_pois(source: Any, tags: PathLike | None) -> tuple[pl.DataFrame, int]:
    """What `read_pois` returns, and how many features had no category."""
    mapping = read_tags(TAGS) if tags is None else pl.concat([read_tags(tags), read_tags(TAGS)])
    wanted = list(dict.fromkeys([*CLASSES, *mapping["key"], *BUNDLES]))
    layers, features = [], 0
    for attributes, shapes in _features(source, wanted):
        category = _categorise(attributes, mapping)
        features += len(category)
        is_kept = category.is_not_null()
        rows = attributes.filter(is_kept) if shapes is None else _positions(shapes[is_kept.to_numpy()])
        layers.append(TABLES["pois"].conform(rows.with_columns(category=category.drop_nulls())))
    pois = pl.concat(layers)
    if pois.is_empty():
        raise MdfError(
            f"{name_of(source)}: none of its {features:,} features has a known category. It needs "
            "OpenStreetMap tags such as amenity or shop, or a `category` column with "
            f"{', '.join(POI_CATEGORIES)}. Map other words with {spelt('--poi-tags', 'a file of tags')}."
        )
    return pois, features - pois.height


def read_tags(path: PathLike) -> pl.DataFrame:
    """The `key`, `value` and `category` of each rule in a file of tags."""
    columns = [
        Column(name, "string", Privacy.MEASURE, required=True) for name in ("key", "value", "category")
    ]
    rows = read_table(path, columns, strict=True).rows
    rows = rows.select("_line", _word(pl.col("key", "value", "category")))
    for line, _, _, category in rows.iter_rows():
        if category not in (*POI_CATEGORIES, IGNORED):
            raise MdfError(
                f"{path}, line {line}: {unknown('category', category, (*POI_CATEGORIES, IGNORED))}"
            )
    return rows.drop("_line")


def _word(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().str.to_lowercase().str.replace_all(" ", "_", literal=True)


def _features(source: Any, wanted: list[str]) -> Iterator[tuple[pl.DataFrame, np.ndarray | None]]:
    """Each layer's tags as text, with its shapes; a plain table has positions among its columns instead."""
    if _is_plain_table(source):
        cells = read_cells(source, ["latitude", "longitude", "lat", "lon", *wanted])
        if not {"wkt", "geometry"} & set(cells.spellings) or {"lat", "latitude"} & set(cells.spellings):
            yield _read_plain_table(cells, wanted), None
            return
    for layer in read_layers(source, wanted):
        tags = {name: pl.Series(layer[name].astype("string")) for name in wanted if name in layer}
        blank = pl.DataFrame({"_row": np.arange(len(layer))})
        yield blank.with_columns(**tags), layer.geometry.to_numpy()


def _is_plain_table(source: Any) -> bool:
    if name_of(source) == "the frame":
        return not hasattr(source, "crs")
    path = Path(source)
    if path.suffix.lower() == ".parquet" and path.is_file():
        try:
            return "geo" not in pl.read_parquet_metadata(path)
        except pl.exceptions.PolarsError:
            return True  # and the table reader says what is wrong with it
    return path.suffix.lower() in TEXT_SUFFIXES


def _read_plain_table(cells: Any, wanted: list[str]) -> pl.DataFrame:
    """The positions and the `wanted` tags of a table that has latitude and longitude."""
    text = Column("", "string", Privacy.LOCATION)
    columns = [
        LATITUDE,
        LONGITUDE,
        *(replace(text, name=n) for n in wanted if spelling(n) in cells.spellings),
    ]
    synonyms = {"latitude": (*SYNONYMS["latitude"], "y"), "longitude": (*SYNONYMS["longitude"], "x")}
    rows = parse_cells(cells, columns, synonyms=synonyms).rows
    is_off_earth = (pl.col("latitude").abs() > 90) | (pl.col("longitude").abs() > 180)
    faults = rows.select(
        pl.coalesce("_reason", pl.when(is_off_earth).then(pl.lit("a position not in degrees")))
    )
    if len(bad := faults.to_series().is_not_null().arg_true()):
        raise MdfError(f"{cells.where(bad[0])}: {faults.item(bad[0], 0)}. Correct or remove that line.")
    return rows


def _categorise(attributes: pl.DataFrame, mapping: pl.DataFrame) -> pl.Series:
    """Each feature's category, by the first row of `mapping` that it matches."""
    ranked = mapping.with_row_index("rank")
    bundles = [name for name in BUNDLES if name in attributes.columns]

    def rank(values: pl.Expr, rows: pl.DataFrame) -> pl.Expr:
        """The rank of the first of `rows` that each value matches."""
        rows = rows.unique("value", keep="first")
        value = _word(values).str.replace(";.*", "")
        exact = value.replace_strict(rows["value"], rows["rank"], default=None, return_dtype=pl.UInt32)
        anything = pl.lit(rows.filter(value=ANY)["rank"].min(), pl.UInt32)
        return pl.min_horizontal(exact, pl.when(~value.is_in(["no", ""])).then(anything))

    ranks = [pl.lit(None, pl.UInt32)]
    for (key,), rows in ranked.group_by("key"):
        pattern = rf"""["']{re.escape(str(key))}["']\s*(?:=>|[:,])\s*["']([^"']*)"""
        values = [pl.col(str(key))] if key in attributes.columns else []
        if values := values + [pl.col(name).str.extract(pattern) for name in bundles]:
            ranks.append(rank(pl.coalesce(values), rows))
    classes = [pl.col(name) for name in CLASSES if name in attributes.columns]
    keyless = [rank(column, ranked.filter(pl.col("value") != ANY)) for column in classes]
    own = [pl.when(_word(column).is_in(POI_CATEGORIES)).then(_word(column)) for column in classes]

    def category_of(ranks: pl.Expr) -> pl.Expr:
        return pl.lit(mapping["category"]).gather(ranks)

    choices = [category_of(pl.min_horizontal(ranks)), *own, *map(category_of, keyless)]
    if "category" in attributes.columns:  # the user's own word outranks the tags
        choices.insert(0, own[0])
    return attributes.with_columns(_category=pl.coalesce(choices).replace(IGNORED, None))["_category"]


def _positions(shapes: np.ndarray) -> pl.DataFrame:
    """A point for each shape, with the `outline` of those that are more than a point."""
    import shapely

    is_outline = shapely.get_type_id(shapes) != 0
    outlines = shapely.make_valid(shapely.force_2d(shapes[is_outline]))
    points, stored = shapes.copy(), np.full(len(shapes), None)
    points[is_outline], stored[is_outline] = (
        shapely.point_on_surface(outlines),
        shapely.to_wkb(outlines, hex=True),
    )
    return pl.DataFrame(
        {
            "latitude": shapely.get_y(points),
            "longitude": shapely.get_x(points),
            "outline": pl.Series(stored.tolist(), dtype=pl.String),
        }
    )
