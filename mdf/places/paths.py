# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.places.fixes.trips import *
sys.modules[__name__] = importlib.import_module('mdf.places.fixes.trips')
