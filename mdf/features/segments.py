# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.features.engine.segments import *
sys.modules[__name__] = importlib.import_module('mdf.features.engine.segments')
