# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.loading.quality.precedence import *
sys.modules[__name__] = importlib.import_module('mdf.loading.quality.precedence')
