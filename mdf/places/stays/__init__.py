"""Stays: the spells that someone spends in one spot, including those in which no fix was logged."""

from mdf.places.stays.detection import detect_stays as detect, places_of  # noqa  # isort: skip  # SHIM
