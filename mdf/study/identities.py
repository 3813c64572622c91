# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.study.derived.identities import *
sys.modules[__name__] = importlib.import_module('mdf.study.derived.identities')
