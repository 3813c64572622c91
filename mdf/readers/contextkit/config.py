# SHIM
# ruff: noqa
# fmt: off
import importlib, sys
from mdf.readers.formats.contextkit.config import *
sys.modules[__name__] = importlib.import_module('mdf.readers.formats.contextkit.config')
