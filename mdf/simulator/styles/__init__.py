"""One life, logged in each of the styles in which phones log."""

from mdf.simulator.styles.phones import STYLES, log_life, write_recipe

__all__ = ["STYLES", "log_life", "write_recipe"]
