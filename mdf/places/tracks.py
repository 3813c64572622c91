# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.places.fixes.tracks import *
sys.modules[__name__] = importlib.import_module('mdf.places.fixes.tracks')
