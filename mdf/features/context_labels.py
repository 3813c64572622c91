# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.features.context.lookup import *
sys.modules[__name__] = importlib.import_module('mdf.features.context.lookup')
