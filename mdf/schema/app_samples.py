# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.schema.apps import *
sys.modules[__name__] = importlib.import_module('mdf.schema.apps')
