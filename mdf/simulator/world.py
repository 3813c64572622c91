"""The made-up world that all the phones sense: the town, its people, and where and when they meet."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mdf.simulator.contextkit.radios import Airwaves, make_airwaves
from mdf.simulator.contextkit.weather import make_weather
from mdf.simulator.lives.calendar import Calendar, make_calendar
from mdf.simulator.lives.people import SimulatedPerson, community_count, home_count, make_people
from mdf.simulator.lives.routines import plan_stays
from mdf.simulator.lives.social import find_encounters, make_exchanges, make_friendships
from mdf.simulator.lives.town import Town, make_town


@dataclass(frozen=True)
class World:
    calendar: Calendar
    town: Town
    people: list[SimulatedPerson]
    stays: pl.DataFrame
    encounters: pl.DataFrame
    friendships: pl.DataFrame
    exchanges: pl.DataFrame  # calls and messages
    airwaves: Airwaves
    weather: list[np.ndarray]

    def parts_of(self, person: SimulatedPerson) -> tuple[pl.DataFrame, ...]:
        """A participant's stays, encounters and exchanges."""
        return tuple(
            rows.filter(person=person.index) for rows in (self.stays, self.encounters, self.exchanges)
        )

    @property
    def codes(self) -> pl.Series:
        return pl.Series([person.code for person in self.people])


def make_world(rng: np.random.Generator, participants: int, days: int) -> World:
    calendar = make_calendar(days)
    town = make_town(rng, home_count(participants), community_count(participants))
    people = make_people(rng, participants, calendar, town)
    stays = plan_stays(rng, people, calendar, town)
    encounters = find_encounters(stays)
    friendships = make_friendships(rng, encounters)
    exchanges = make_exchanges(rng, people, friendships, calendar)
    airwaves, weather = make_airwaves(rng, town, people), make_weather(rng, calendar)
    return World(calendar, town, people, stays, encounters, friendships, exchanges, airwaves, weather)
