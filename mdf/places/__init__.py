"""Stays, places, homes and context labels from location fixes. No coordinate leaves the machine."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdf.places.build import find_places as find_places
    from mdf.places.fixes import clean_fixes as clean_fixes
    from mdf.places.layers import to_geodataframe as to_geodataframe
    from mdf.places.model import PlaceModel as PlaceModel
    from mdf.places.poi_files import read_pois as read_pois
    from mdf.places.settings import Settings as Settings
    from mdf.places.stays import find_stays as find_stays

# Imported on first use: numba, scipy and geopandas each take a while.
_MODULES = {
    "PlaceModel": "model",
    "Settings": "settings",
    "clean_fixes": "fixes",
    "find_places": "build",
    "find_stays": "stays",
    "read_pois": "poi_files",
    "to_geodataframe": "layers",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mdf.places' has no attribute {name!r}")
    return pkgutil.resolve_name(f"mdf.places.{_MODULES[name]}:{name}")
