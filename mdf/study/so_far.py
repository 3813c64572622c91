# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.study.logs.causal import *
sys.modules[__name__] = importlib.import_module('mdf.study.logs.causal')
