# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.study.storage.manifest import *
sys.modules[__name__] = importlib.import_module('mdf.study.storage.manifest')
