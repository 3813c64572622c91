# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.places.map_files import *
sys.modules[__name__] = importlib.import_module('mdf.places.map_files')
