# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.graphs.social import *
sys.modules[__name__] = importlib.import_module('mdf.graphs.social')
