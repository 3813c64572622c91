# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.loading.validation import *
sys.modules[__name__] = importlib.import_module('mdf.loading.validation')
