# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.loading.sources.ledger import *
sys.modules[__name__] = importlib.import_module("mdf.loading.sources.ledger")
