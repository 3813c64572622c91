"""Probes of personal content: calls, messages, the calendar and the camera."""

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.simulator.contextkit.lines import FATE, LinesByFile, join, log, scan
from mdf.simulator.lives.calendar import (
    DAY,
    START_MS,
    THURSDAY,
    Calendar,
    epoch_ms,
    instant,
    minute_of,
    weekday,
)
from mdf.simulator.lives.itinerary import FREE_TIME, HOLIDAY, Itinerary, timestamps
from mdf.simulator.lives.people import SimulatedPerson
from mdf.simulator.lives.social import waking_times

CONTACT_NAMES = ("Home", "Office, front desk", 'Gym "24h"', "Pizza 🍕", "Dentist\tstudio", None, None, None)
SENDER_NAMES = ("Vodafone", "InfoBank", "Courier")
HISTORY_DAYS = 200
# Weekly series: weekday, first and last hour, title, location.
MEETING = (THURSDAY, 15, 17, 'Study meeting, "all hands"', "Hall A, ground floor")
LESSON = (0, 9, 11, "Maths test 📐", "")
SEMINAR = (1, 10, 12, "Seminar\tweekly", "Room 3")


def personal_logs(
    rng: np.random.Generator,
    itinerary: Itinerary,
    exchanges: pl.DataFrame,
    people: list[SimulatedPerson],
    calendar: Calendar,
) -> LinesByFile:
    events = calls_and_messages(rng, itinerary.person, exchanges, people, calendar)
    calls, messages = events.filter("call"), events.filter(~pl.col("call"))
    link = messages["link"]
    return {
        "calls.csv": _with_history(itinerary, calls, calls["incoming"], calls["number"], calls["name"]),
        "sms.csv": _with_history(
            itinerary,
            messages,
            messages["number"],
            ~messages["incoming"],
            link,
            messages["name"].is_not_null(),
        ),
        "calendar_current_events.csv": _calendar(rng, itinerary),
        "multimedia.csv": _camera(rng, itinerary),
    }


def calls_and_messages(
    rng: np.random.Generator,
    person: SimulatedPerson,
    exchanges: pl.DataFrame,
    people: list[SimulatedPerson],
    calendar: Calendar,
) -> pl.DataFrame:
    """Those with participants, and those with outsiders, which go back to before the study."""
    friends = [people[other] for other in exchanges["other"]]
    inside = exchanges.select(
        "time",
        "call",
        "incoming",
        number=pl.Series([friend.number for friend in friends], dtype=pl.String),
        name=pl.Series([f"Contact {friend.index + 1}" for friend in friends], dtype=pl.String),
    )
    during = waking_times(rng, calendar, np.full(rng.poisson(3.5 * person.end / DAY), person.end))
    before = START_MS - rng.integers(1, HISTORY_DAYS * DAY * MINUTE_MS, rng.integers(40, 120))
    time = np.r_[before, during]
    contact = (rng.geometric(0.3, len(time)) - 1) % len(CONTACT_NAMES)
    outside = pl.DataFrame(
        {
            "time": time,
            "call": rng.random(len(time)) < 0.65,
            "incoming": rng.random(len(time)) < 0.5,
            "number": rng.integers(3_470_000_000, 3_480_000_000, len(CONTACT_NAMES))[contact].astype(str),
            "name": pl.Series(CONTACT_NAMES).gather(contact),
        }
    )
    events = pl.concat([inside, outside]).sort("time", "number")
    automated = ~pl.col("call") & pl.col("incoming") & pl.col("name").is_null()
    # The network gives the country code; people dial without it.
    number = (
        pl.when(automated)
        .then(pl.Series(rng.choice(SENDER_NAMES, len(events))))
        .when("incoming")
        .then("+39" + pl.col("number"))
        .otherwise("number")
    )
    return events.with_columns(number=number, link=automated)


def _with_history(itinerary: Itinerary, events: pl.DataFrame, *fields: pl.Series) -> pl.DataFrame:
    """Events are logged as they happen, and each install begins by dumping all the earlier ones."""
    time = events["time"].to_numpy()
    lines = log(minute_of(time), time, *fields).with_columns(happened="minute")
    minute = pl.col("minute")
    live = lines.filter(minute.is_in(np.flatnonzero(itinerary.sensing)))
    dumps = [
        lines.filter(minute < install.start).with_columns(minute=pl.lit(install.start, pl.Int64))
        for install in itinerary.person.installs
    ]
    fate = (
        pl.when(pl.col("happened") < itinerary.person.start)
        .then(pl.lit("before_enrolment", FATE))
        .when(pl.col("line").is_first_distinct())
        .then(pl.lit("kept", FATE))
        .otherwise(pl.lit("duplicate", FATE))
    )
    return (
        pl.concat([*dumps, live])
        .sort("minute", maintain_order=True)
        .select("minute", "line", "rows", fate=fate)
    )


def appointments(itinerary: Itinerary) -> dict[tuple[int, int, int, str, str], np.ndarray]:
    """Each weekly series, and for every minute whether it is under way."""
    hour, today = itinerary.hour, (itinerary.day + weekday(0)) % 7
    weekly = (MEETING, LESSON if itinerary.person.student else SEMINAR)
    return {series: (today == series[0]) & (hour >= series[1]) & (hour < series[2]) for series in weekly}


def _calendar(rng: np.random.Generator, itinerary: Itinerary) -> pl.DataFrame:
    minutes = itinerary.ticks(1)
    sightings = []
    for (day, first, last, title, location), is_under_way in appointments(itinerary).items():
        # Android gives the times of a series' first event, here the week before the study.
        start = START_MS + ((day - weekday(0)) % 7 - 7) * DAY * MINUTE_MS + first * 60 * MINUTE_MS
        item = f"null\tfalse\t{start}\t{start + (last - first) * 60 * MINUTE_MS}\t{title}\t[{location}]"
        busy = minutes[is_under_way[minutes]]
        sightings.append((busy, pl.Series([item] * len(busy), dtype=pl.String)))
    return scan(minutes, timestamps(rng, minutes), *sightings)


def shots(rng: np.random.Generator, itinerary: Itinerary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The minute and the time of each photo or video, and whether it is a video."""
    chance = np.select([itinerary.label == HOLIDAY, itinerary.label == FREE_TIME], [0.02, 0.006], 0.001)
    minutes = np.flatnonzero(itinerary.sensing & ~itinerary.asleep & (rng.random(len(itinerary)) < chance))
    times = epoch_ms(minutes) + rng.integers(5_000, MINUTE_MS, len(minutes))
    return minutes, times, rng.random(len(times)) < 0.1


def _camera(rng: np.random.Generator, itinerary: Itinerary) -> pl.DataFrame:
    minutes, times, is_video = shots(rng, itinerary)
    taken = pl.select(instant(pl.lit(pl.Series(times))).dt.to_string("_%Y%m%d_%H%M%S")).to_series()
    prefix, suffix = np.array([["IMG", ".jpg"], ["VID", ".mp4"]])[is_video.astype(int)].T
    return log(minutes, times, join("", prefix, taken, suffix))
