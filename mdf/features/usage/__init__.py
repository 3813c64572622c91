"""Features of using the phone: the screen, apps and the battery."""

from mdf.features.usage.apps import APPS, UNCATEGORISED
from mdf.features.usage.battery import BATTERY
from mdf.features.usage.screen import SCREEN

__all__ = ["APPS", "BATTERY", "SCREEN", "UNCATEGORISED"]
