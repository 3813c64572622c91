"""Turning what a phone says of its surroundings into the encoded context that the agent takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdf import MdfError
from mdf.deepapp import ContextEncoder, EncodedContext
from mdf.places import POI_COLUMNS, PlaceModel, poi_shares
from mdf.support import unknown

from .following import FollowedStudy
from .messages import Sensed

POI = "poi_"


class RequestEncoder:
    """Gives the context of a request to the model's own encoder, and remembers each person's last one."""

    def __init__(self, senses: ContextEncoder, study: FollowedStudy | None = None) -> None:
        self._study = study
        self.senses, self.nothing = senses, senses.now({})  # as a replay sees a moment with no readings
        self._last: dict[str, tuple[Sensed, PlaceModel | None, EncodedContext]] = {}
        self._categories = {
            name: [category for _, category in columns if category]
            for name, columns in senses.columns.items()
        }
        self._pois = [name for name in self._categories if name.startswith(POI)] or list(POI_COLUMNS)

    def context(self, participant: str, sensed: Sensed | None, time: int = 0) -> EncodedContext:
        if sensed is None:
            return self.nothing
        places = (self._study and self._study.places_at(participant, time)) or self.senses.places
        # A phone mostly lies still, and says the same again.
        if last := self._last.get(participant):
            last_sensed, last_places, context = last
            if last_places is places and vars(last_sensed) == vars(sensed):
                return context
        context = self._encoded(participant, sensed, places)
        self._last[participant] = sensed, places, context
        return context

    def forget(self, participant: str) -> None:
        self._last.pop(participant, None)

    def _encoded(self, participant: str, sensed: Sensed, places: PlaceModel | None) -> EncodedContext:
        """Stated readings overrule POI counts, which overrule what follows from a position."""
        if given := sensed.encoded:
            codes, numbers = len(self.nothing.codes), len(self.nothing.vector)
            if (len(given.codes), len(given.vector)) != (codes, numbers):
                raise MdfError(f"This model's encoded context has {codes} codes and {numbers} numbers.")
            return EncodedContext(np.array(given.codes), np.array(given.vector, np.float16))
        readings: dict[str, Any] = {}
        if (fix := sensed.position) and places:
            readings = places.assign_one(participant, fix.latitude, fix.longitude, fix.accuracy)
        if sensed.poi_counts is not None:
            readings |= self._shares(sensed.poi_counts)
        for name, value in (sensed.readings or {}).items():
            if value is not None:
                self._check(name, value)
                readings[name] = value
        return self.senses.now(readings)

    def _shares(self, counts: Mapping[str, int]) -> dict[str, float]:
        row = dict.fromkeys(self._pois, 0)
        for category, count in counts.items():
            if (name := POI + category.lower().removeprefix(POI)) not in row:
                raise unknown("POI category", category, [name.removeprefix(POI) for name in row])
            row[name] += count
        return dict(zip(row, poi_shares(np.array([list(row.values())]))[0].tolist(), strict=True))

    def _check(self, name: str, value: float | str) -> None:
        if name not in self._categories or name == "station":  # the model ignores it, or it takes any text
            return
        if categories := self._categories[name]:
            if value not in categories:
                raise unknown(name, str(value), categories)
        elif isinstance(value, str):
            raise MdfError(f"The reading {name} takes a number, true or false.")
        elif name.startswith(POI) and not 0 <= value <= 1:
            raise MdfError(f"The reading {name} is a share from 0 to 1. Give counts as poi_counts.")
