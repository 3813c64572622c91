"""Columns that say where on Earth someone was. No saved model may learn from one.

A tree's thresholds would box in each home, and a scaler's means and medians would lie among them.
"""

import re
from collections.abc import Iterable

import polars as pl

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError
from mdf.schema import Privacy, Table

_LATITUDE = re.compile(r"latitud|(^|_)(gps|geo|home|work|loc|pos)?lat(e7|deg|rad)?(_|\d|$)")
_POSITION = re.compile(
    r"longitud(?!inal)|easting|northing|geohash|quadkey|(^|_)"
    r"((gps|geo|home|work|loc|pos)?(lon|lng)(e7|deg|rad)?|lat(lon|lng|long)|coords?|coordinates?|utm|mgrs|wkt"
    r"|plus_?code|(h3|s2)_(cell|index|id)|(gps|geo|home|loc|location|ecef)_[xy])(_|\d|$)"
)
_LONG = re.compile(r"(^|_)(gps|geo|home|work|loc|pos)?long(_|\d|$)")  # a longitude only beside a latitude
# How far a position varies, as in ExtraSensory's features, does not say where it is.
_SPREAD = re.compile(r"(^|_)(range|std|sd|var|variance|change|delta|diff|deriv|error|accuracy)(_|$)")
# Columns of published tables that are classed as location and are no position:
# MDF's one-hot categories, and ExtraSensory's speeds, spreads and air pressure.
_PUBLISHED = ("place_type_", "weather_", "location_", "lf_measurements_")
_COORDINATES_AS_TEXT = r"-?\d{1,3}\.\d{3,}\s*[,;/| ]\s*-?\d{1,3}\.\d{3,}"


def coordinate_names(names: Iterable[str]) -> list[str]:
    """Those of `names` that read like a position, such as `latitude`, `gps_lon` or `geohash`."""
    lowered = {name: name.lower() for name in names if not _SPREAD.search(name.lower())}
    has_latitude = any(map(_LATITUDE.search, lowered.values()))
    patterns = [_LATITUDE, _POSITION, *([_LONG] if has_latitude else [])]
    return [name for name, text in lowered.items() if any(pattern.search(text) for pattern in patterns)]


def coordinate_columns(table: Table) -> list[str]:
    """The columns that are named like a position, and the numbers that are declared to betray a place."""
    named = coordinate_names(table.names)
    return [
        column.name
        for column in table.columns
        if column.name in named
        or (
            column.privacy is Privacy.LOCATION
            and column.dtype.is_numeric()
            and not column.name.startswith(_PUBLISHED)
        )
    ]


def spells_coordinates(values: pl.Series) -> bool:
    """Whether any of the values is text such as `45.4642, 9.1900`."""
    return values.dtype == pl.String and values.unique().str.contains(_COORDINATES_AS_TEXT).any()


def left_out(names: list[str]) -> str:
    """What training says of the columns that it passes over."""
    return f"Left out {', '.join(names)}, since a model that learnt from positions would give homes away."


def refuse_coordinates(names: list[str]) -> None:
    """Refuse to pass on a model of format 1 that learnt from the positions in these columns."""
    if names:
        raise MdfError(
            f"The model reads {', '.join(names)}, whose typical values would show where participants live. "
            f"Train it again with {spelt('--option', 'the option')} leave_out={','.join(names)}."
        )
