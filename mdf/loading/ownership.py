# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.loading.participants.ownership import *
sys.modules[__name__] = importlib.import_module('mdf.loading.participants.ownership')
