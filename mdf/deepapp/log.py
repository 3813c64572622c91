# SHIM
# ruff: noqa
from mdf.features.app_log import AppLog as Log
