# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.readers.data_sets import *
sys.modules[__name__] = importlib.import_module("mdf.readers.data_sets")
