# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.tasks.pcars.data.situations import *
sys.modules[__name__] = importlib.import_module('mdf.tasks.pcars.data.situations')
