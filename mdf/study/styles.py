# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.study.logs.styles import *
sys.modules[__name__] = importlib.import_module('mdf.study.logs.styles')
