# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.places.stays.silences import *
sys.modules[__name__] = importlib.import_module('mdf.places.stays.silences')
