# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.study.writing.merge import *
sys.modules[__name__] = importlib.import_module('mdf.study.writing.merge')
