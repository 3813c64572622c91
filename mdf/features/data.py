# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.features.engine.sensing import *
sys.modules[__name__] = importlib.import_module('mdf.features.engine.sensing')
