# SHIM
from mdf.places.settings import FIX_COLUMNS as COLUMNS  # noqa  # isort: skip  # SHIM
