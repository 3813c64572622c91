# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.readers.csv.cells import *
sys.modules[__name__] = importlib.import_module('mdf.readers.csv.cells')
