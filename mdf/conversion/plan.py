# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.conversion.graph import *
sys.modules[__name__] = importlib.import_module('mdf.conversion.graph')
