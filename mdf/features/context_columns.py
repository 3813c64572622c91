# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.features.context.columns import *
sys.modules[__name__] = importlib.import_module('mdf.features.context.columns')
