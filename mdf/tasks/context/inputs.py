# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.tasks.context.data.inputs import *
sys.modules[__name__] = importlib.import_module('mdf.tasks.context.data.inputs')
