# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.places.model.rolling import *
sys.modules[__name__] = importlib.import_module('mdf.places.model.rolling')
