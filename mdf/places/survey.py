# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.places.discovery import *
sys.modules[__name__] = importlib.import_module('mdf.places.discovery')
