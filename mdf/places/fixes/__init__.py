"""From raw location fixes to each participant's clean track, and the trips along it."""

from mdf.places.fixes.cleaning import to_tracks  # noqa  # isort: skip  # SHIM
