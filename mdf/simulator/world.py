"""What all participants share."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mdf.simulator.clock import Clock
from mdf.simulator.people import Person
from mdf.simulator.probes.radios import Airwaves
from mdf.simulator.town import Town


@dataclass(frozen=True)
class World:
    clock: Clock
    town: Town
    people: list[Person]
    stays: pl.DataFrame
    encounters: pl.DataFrame
    exchanges: pl.DataFrame
    airwaves: Airwaves
    weather: list[np.ndarray]

    def parts_of(self, person: Person) -> tuple[pl.DataFrame, ...]:
        """A participant's stays, encounters and exchanges."""
        return tuple(
            rows.filter(person=person.index) for rows in (self.stays, self.encounters, self.exchanges)
        )

    @property
    def codes(self) -> pl.Series:
        return pl.Series([person.code for person in self.people])
