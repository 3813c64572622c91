# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.graphs.window import *
sys.modules[__name__] = importlib.import_module('mdf.graphs.window')
