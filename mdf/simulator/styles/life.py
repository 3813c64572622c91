"""All that a participant's phone could have logged, with no noise and no faults."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS, SECOND_MS
from mdf.simulator.contextkit import device, personal, radios, sensors
from mdf.simulator.lives.calendar import START_MS, epoch_ms, iso, iso_span, minute_of
from mdf.simulator.lives.habits import PhoneUse, make_usage
from mdf.simulator.lives.itinerary import HOME, TRAVELLING, Itinerary, changes, make_itinerary
from mdf.simulator.lives.people import SimulatedPerson, random_addresses
from mdf.simulator.lives.town import degrees
from mdf.simulator.truth import spells
from mdf.simulator.world import World

MOVEMENTS = ("still", "walking", "running", "on_bicycle", "in_vehicle")
RINGER_MODES = ("silent", "vibrate", "normal")
# Where these lie among the fields of ContextKit's weather log.
WEATHER = {"code": 0, "temperature": 1, "humidity": 4, "pressure": 5, "wind_speed": 6, "clouds": 8}
GLANCE_CHANCE = 0.01  # for each waking minute, that the screen lights up and stays locked
MISSED_CHANCE = 0.25


@dataclass(frozen=True)
class Life:
    """Times are epoch milliseconds. Events are those of the time in which the phone was sensing."""

    itinerary: Itinerary
    minutes: pl.DataFrame  # the state of everything, a row a minute
    screen: pl.DataFrame  # start, unlock, end
    app_uses: pl.DataFrame  # time, end, app
    calls: pl.DataFrame  # time, number, incoming, missed, duration
    messages: pl.DataFrame  # time, number, incoming
    photos: pl.DataFrame  # time, kind
    in_range: pl.DataFrame  # radio, address, other, connected, and the start and end minute

    def states_at(self, times: np.ndarray, *columns: str) -> pl.DataFrame:
        return pl.DataFrame({"time": times}).hstack(self.minutes.select(columns)[minute_of(times)])

    def position_at(self, times: np.ndarray) -> np.ndarray:
        """Metres east and north, as two rows."""
        minute, itinerary = (times - START_MS) / MINUTE_MS, self.itinerary
        every = np.arange(len(itinerary))
        return np.array([np.interp(minute, every, axis) for axis in (itinerary.east, itinerary.north)])

    def truth(self) -> dict[str, pl.DataFrame]:
        enrolled = np.arange(self.itinerary.person.start, len(self.itinerary))
        return {
            "minutes": self.states_at(epoch_ms(enrolled), *self.minutes.columns).with_columns(iso("time")),
            "screen": self.screen.with_columns(map(iso, self.screen.columns)),
            "app_uses": self.app_uses.with_columns(iso("time"), iso("end")),
            "calls": self.calls.with_columns(iso("time")),
            "messages": self.messages.with_columns(iso("time")),
            "photos": self.photos.with_columns(iso("time")),
            "in_range": self.in_range.with_columns(iso_span()),
        }


def make_life(rng: np.random.Generator, person: SimulatedPerson, world: World) -> Life:
    """Its places, outages and apps are those that ContextKit's logs have under the same seed."""
    stays, _, exchanges = world.parts_of(person)
    itinerary = make_itinerary(rng, person, stays, world.calendar, world.town)
    usage = make_usage(rng, itinerary)
    screen, app_uses = _sessions(rng, itinerary, usage)
    events = personal.calls_and_messages(rng, person, exchanges, world.people, world.calendar)
    is_sensed = np.isin(minute_of(events["time"].to_numpy()), np.flatnonzero(itinerary.sensing))
    events = events.filter(is_sensed).with_columns(pl.col("number").str.replace(r"^(\+39)?(\d)", "+39$2"))
    calls, messages = (
        events.filter(call=is_call).select("time", "number", "incoming") for is_call in (True, False)
    )
    missed = calls["incoming"].to_numpy() & (rng.random(calls.height) < MISSED_CHANCE)
    duration = np.where(missed, 0, np.ceil(rng.lognormal(4, 1, calls.height)))
    _, taken, is_video = personal.shots(rng, itinerary)
    return Life(
        itinerary,
        _minutes(rng, itinerary, usage, world),
        screen,
        app_uses,
        calls.with_columns(missed=missed, duration=duration),
        messages,
        pl.DataFrame({"time": taken, "kind": pl.Series(["photo", "video"]).gather(is_video.astype(int))}),
        _in_range(rng, itinerary, world),
    )


def _minutes(rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse, world: World) -> pl.DataFrame:
    minute = np.arange(len(itinerary))
    latitude, longitude = degrees(itinerary.east, itinerary.north)
    names = pl.Series([*map(world.town.name, range(len(world.town.places))), None])
    level, charger = device.battery_states(rng, itinerary, usage)
    headset = device.wears_headset(rng, itinerary)
    aloud = usage.screen & (itinerary.label == HOME) & (itinerary.per_stay(rng) < 0.3)
    shaking = sensors.shaking(itinerary, usage.screen, minute)
    return pl.DataFrame(
        {
            "sensing": itinerary.sensing,
            "place": names[itinerary.place],
            "latitude": latitude.round(7),
            "longitude": longitude.round(7),
            "speed": itinerary.speed.round(3),
            "activity": pl.Series(MOVEMENTS).gather(itinerary.movement),
            "level": level,
            "plugged": charger > 0,
            "ringer_mode": pl.Series(RINGER_MODES).gather(device.ringer_modes(rng, itinerary)),
            "headset_on": headset,
            "music_active": headset | aloud,
            "speaker_on": aloud & (itinerary.hour > 18),
            "bluetooth_connected": headset & (itinerary.place == TRAVELLING),
            "lux": sensors.illuminance(itinerary, minute).round(1),
            # The mean vector is shorter than gravity when the phone turns about.
            "acceleration": (sensors.GRAVITY - shaking / 10).round(3),
            "shaking": shaking.round(3),
            "busy": np.any(list(personal.appointments(itinerary).values()), axis=0),
            **{name: world.weather[field][minute // 60] for name, field in WEATHER.items()},
        }
    )


def _sessions(
    rng: np.random.Generator, itinerary: Itinerary, usage: PhoneUse
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The screen's episodes, and the uses of apps within them."""
    is_first = changes(usage.screen)[usage.minute]
    last = np.r_[is_first[1:], True][: len(is_first)]
    start = usage.time[is_first] - rng.integers(2_000, 4_000, is_first.sum())
    end = epoch_ms(usage.minute[last]) + rng.integers(45_000, 59_000, last.sum())
    unlocked = pl.DataFrame({"start": start, "unlock": start + SECOND_MS, "end": end})
    is_idle = itinerary.sensing & ~itinerary.asleep & ~usage.screen
    lit = epoch_ms(np.flatnonzero(is_idle & (rng.random(len(itinerary)) < GLANCE_CHANCE)))
    lit += rng.integers(10_000, 40_000, len(lit))
    glances = pl.DataFrame({"start": lit, "end": lit + rng.integers(4_000, 12_000, len(lit))})

    is_new = is_first | changes(usage.app)[: len(is_first)]
    time, session = usage.time[is_new], (np.cumsum(is_first) - 1)[is_new]
    until = np.minimum(np.r_[time[1:], np.iinfo(np.int64).max], end[session])
    uses = pl.DataFrame({"time": time, "end": until, "app": usage.installed.gather(usage.app[is_new])})
    return pl.concat([unlocked, glances], how="diagonal").sort("start"), uses


def _in_range(rng: np.random.Generator, itinerary: Itinerary, world: World) -> pl.DataFrame:
    """Each place's transmitters, a passing one on each journey, a watch, other participants, and cells."""
    person, air = itinerary.person, world.airwaves
    visits = spells(itinerary.place, person)
    stays, journeys = visits.filter(pl.col("value") != TRAVELLING), visits.filter(value=TRAVELLING)
    place, cells = stays["value"].to_numpy(), spells(radios.serving_cells(itinerary), person)
    points = air.access_points.str.tail(17).gather_every(len(radios.ACCESS_POINT_CHANCES))
    neighbours = air.access_points.str.tail(17).gather_every(len(radios.ACCESS_POINT_CHANCES), 1)
    near = world.parts_of(person)[1]
    phones = pl.Series([other.bluetooth.lower() for other in world.people])
    worn = pl.DataFrame({"start": [person.start], "end": [person.end]})

    def heard(radio: str, spans: pl.DataFrame, address: pl.Series, **more: pl.Series) -> pl.DataFrame:
        return spans.select("start", "end").with_columns(radio=pl.lit(radio), address=address, **more)

    parts = [
        heard("wifi", stays, points[place], connected=pl.Series(radios.on_wifi(itinerary)[stays["start"]])),
        heard("wifi", stays, neighbours[place]),
        heard("wifi", journeys, random_addresses(rng, journeys.height)),
        heard("bluetooth", stays, air.printers[place]),
        heard("bluetooth", worn, random_addresses(rng, 1)),
        heard("bluetooth", near, phones[near["other"]], other=world.codes[near["other"]]),
        heard("cell", cells, cells["value"].cast(pl.String)),
    ]
    rows = pl.concat(parts, how="diagonal").with_columns(pl.col("connected").fill_null(False))
    return rows.select("radio", "address", "other", "connected", "start", "end").sort("start", "address")
