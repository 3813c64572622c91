"""One participant's state in every minute, from which all their logs are drawn."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mdf.simulator.lives.calendar import DAY, Calendar, epoch_ms
from mdf.simulator.lives.people import KEEN_DAYS, SimulatedPerson
from mdf.simulator.lives.town import Town

LABELS = ("home", "school", "workplace", "meeting", "free_time", "holiday")
HOME, SCHOOL, WORKPLACE, MEETING, FREE_TIME, HOLIDAY = range(len(LABELS))
STILL, WALKING, RUNNING, CYCLING, DRIVING = range(5)
TRAVELLING = -1


@dataclass(frozen=True)
class Itinerary:
    """Arrays over the minutes from the study's start until the participant leaves."""

    person: SimulatedPerson
    hour: np.ndarray
    day: np.ndarray
    stay: np.ndarray  # the number of the current or last stay
    place: np.ndarray  # TRAVELLING on a journey
    east: np.ndarray
    north: np.ndarray
    speed: np.ndarray  # m/s
    label: np.ndarray
    movement: np.ndarray
    asleep: np.ndarray
    sensing: np.ndarray
    uptime: np.ndarray  # minutes since sensing last started

    def __len__(self) -> int:
        return len(self.hour)

    def ticks(self, period: int) -> np.ndarray:
        """The minutes in which a probe with this period writes a line."""
        return np.flatnonzero(self.sensing & (self.uptime % period == 0))

    def per_stay(self, rng: np.random.Generator) -> np.ndarray:
        """A uniform draw that holds from one arrival to the next."""
        return rng.random(self.stay[-1] + 1)[self.stay]


def timestamps(rng: np.random.Generator, minutes: np.ndarray) -> np.ndarray:
    """Epoch milliseconds of a probe's lines: its own phase, and the jitter of its thread."""
    return epoch_ms(minutes) + rng.integers(3000) + rng.integers(0, 40, len(minutes))


def minutes_since(happened: np.ndarray) -> np.ndarray:
    minute = np.arange(len(happened))
    return minute - np.maximum.accumulate(np.where(happened, minute, 0))


def changes(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before. The first does."""
    return np.r_[True, values[1:] != values[:-1]]


def make_itinerary(
    rng: np.random.Generator, person: SimulatedPerson, stays: pl.DataFrame, calendar: Calendar, town: Town
) -> Itinerary:
    minute = np.arange(person.end)
    hour, day = calendar.hour[: person.end], calendar.day[: person.end]
    start, end, places = (stays[name].to_numpy() for name in ("start", "end", "place"))
    stay = (np.searchsorted(start, minute, side="right") - 1).clip(0)
    staying = minute < end[stay]
    # Journeys are straight lines, from the end of one stay to the start of the next.
    corners = np.column_stack([start, end]).ravel()
    east, north = (np.interp(minute, corners, axis[places].repeat(2)) for axis in (town.east, town.north))
    speed = np.hypot(np.diff(east, append=east[-1]), np.diff(north, append=north[-1])) / 60

    stay_label = np.array([LABELS.index(town.places[place].label) for place in places])
    outside = np.maximum(abs(east), abs(north)) > town.half_width
    label = np.where(staying, stay_label[stay], np.where(outside, HOLIDAY, FREE_TIME))

    waking, bedtime = rng.normal((6.9, 23.2), 0.3, (day[-1] + 1, 2))[day].T
    lodging = np.isin(places, town.of_kind["home"] + town.of_kind["hotel"])[stay]
    asleep = staying & lodging & ((hour < waking) | (hour > bedtime))

    active = np.isin(places, town.of_kind["gym"] + town.of_kind["park"])[stay]
    restless = rng.random(len(minute)) < np.where(active, 0.5, 0.04)
    vehicle = CYCLING if person.index % 3 == 2 else DRIVING
    movement = np.select(
        [~staying & (speed < 1.6), ~staying & (speed < 5), ~staying, asleep | ~restless, active],
        [WALKING, vehicle, DRIVING, STILL, RUNNING],
        WALKING,
    )
    sensing = _sensing(rng, person, day)
    place = np.where(staying, places[stay], TRAVELLING)
    uptime = minutes_since(changes(sensing))
    return Itinerary(
        person, hour, day, stay, place, east, north, speed, label, movement, asleep, sensing, uptime
    )


def _sensing(rng: np.random.Generator, person: SimulatedPerson, day: np.ndarray) -> np.ndarray:
    """Whether the phone senses in each minute. It has outages, and whole days off once its owner tires."""
    sensing = np.ones(person.end, dtype=bool)
    for start in rng.integers(0, person.end, rng.poisson(0.35 * person.end / DAY)):
        sensing[start : start + 60 + int(rng.exponential(130))] = False
    if person.index > 0:
        days = np.arange(day[-1] + 1)
        sensing &= ((days <= KEEN_DAYS) | (rng.random(len(days)) < 0.3))[day]
    for install in person.installs:
        sensing[install.start - 45 : install.start] = False
        sensing[install.start : install.start + 60] = True
    sensing[: person.start] = False
    return sensing
