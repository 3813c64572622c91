# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.loading.quality.validation import *
sys.modules[__name__] = importlib.import_module('mdf.loading.quality.validation')
