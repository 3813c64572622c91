# SHIM
# ruff: noqa
from mdf.tasks.apps.deepapp import train_agent as trained
