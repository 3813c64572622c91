"""The thresholds of cleaning, stays, places and labels."""

import math
from dataclasses import dataclass

from mdf._utils.errors import MdfError, unknown
from mdf._utils.units import MINUTE_MS

PLACE_RADIUS = 50.0  # m
ASSUMED_ACCURACY = 25.0  # m, of a fix that states none
SHORTEST_GAP = 30 * MINUTE_MS
CONFIDENT = 50  # %, of an activity
HOME_METHODS = ("nights", "paper")


@dataclass(frozen=True)
class Settings:
    """Distances are in metres, and times in minutes.

    radius: how far a fix may lie from its stay's centre. By default 50 m plus the fix's own accuracy.
    min_duration: the shortest stay.
    max_gap: the longest silence within a stay. By default 4.5 sampling periods, and at least 30 minutes,
        or longer in a log on movement, if the silence ends where it began.
    max_accuracy: fixes with a wider accuracy radius are dropped.
    region_radius: how far from home `free_time` reaches, where no zone is the region.
    home_method: `nights`, or `paper` for the largest cluster of night fixes.
    """

    radius: float | None = None
    min_duration: float = 5.0
    max_gap: float | None = None
    max_accuracy: float = 200.0
    region_radius: float = 50_000.0
    home_method: str = "nights"

    def __post_init__(self) -> None:
        if self.home_method not in HOME_METHODS:
            raise unknown("home method", self.home_method, HOME_METHODS)
        for name, value in vars(self).items():
            if name == "home_method" or (value is None and name in ("radius", "max_gap")):
                continue
            if not isinstance(value, int | float) or not 0 < value < math.inf or value > 1e9:
                unit = "minutes" if name in ("min_duration", "max_gap") else "metres"
                raise MdfError(f"{name} is {value!r}. Give a number of {unit} above 0, and up to 1e9.")
