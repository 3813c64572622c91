"""Places as a predictive model may know them: learned from the past alone."""

from mdf.places.model.place_model import ASSIGNED, PlaceModel

__all__ = ["ASSIGNED", "PlaceModel"]
