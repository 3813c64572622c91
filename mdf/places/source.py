# SHIM
from mdf.places.fixes.reading import read_tracks as read_tracks  # isort: skip  # SHIM
