# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.loading.corrections.repair import *
sys.modules[__name__] = importlib.import_module('mdf.loading.corrections.repair')
