# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.features.app_history.state import *
sys.modules[__name__] = importlib.import_module('mdf.features.app_history.state')
