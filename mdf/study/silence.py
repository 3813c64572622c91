# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.study.logs.silence import *
sys.modules[__name__] = importlib.import_module('mdf.study.logs.silence')
