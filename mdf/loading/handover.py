# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.loading.participants.withdrawn_phones import *
sys.modules[__name__] = importlib.import_module('mdf.loading.participants.withdrawn_phones')
