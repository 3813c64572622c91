# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.study.derived.derivation import *
sys.modules[__name__] = importlib.import_module('mdf.study.derived.derivation')
