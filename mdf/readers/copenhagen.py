# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.readers.formats.copenhagen import *
sys.modules[__name__] = importlib.import_module('mdf.readers.formats.copenhagen')
