# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.models.boosting import *
sys.modules[__name__] = importlib.import_module('mdf.models.boosting')
