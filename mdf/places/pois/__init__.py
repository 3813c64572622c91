"""Points of interest (POIs): reading them from map files, and describing what lies around a position."""

from mdf.places.pois.surroundings import PoiIndex as Pois, poi_shares as shares  # noqa  # isort: skip  # SHIM
