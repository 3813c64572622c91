# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.readers.csv.values import *
sys.modules[__name__] = importlib.import_module('mdf.readers.csv.values')
