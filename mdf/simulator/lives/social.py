"""What happens between people: encounters, calls and messages, and online activity."""

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.simulator.lives.calendar import DAY, Calendar, epoch_ms, iso
from mdf.simulator.lives.people import SimulatedPerson
from mdf.simulator.lives.routines import ALONE

RADIO_REACH = 1.6  # in seats
PAGE_CATEGORIES = (
    "Music",
    "Sports team",
    "News & media",
    "Science",
    "Games",
    "Food, drink",
    "Travel",
    "Film",
)


def find_encounters(stays: pl.DataFrame) -> pl.DataFrame:
    """`person, other, start, end` for every spell that two people spend near each other, both ways round."""
    # Only neighbouring rows of seats are compared, or a meeting of a thousand would make a million pairs.
    seated = stays.filter(pl.col("party") != ALONE).with_columns(
        day=pl.col("start") // DAY, row_of_seats=(pl.col("seat") // RADIO_REACH).cast(pl.Int64)
    )
    around = pl.concat(seated.with_columns(pl.col("row_of_seats") + step) for step in (-1, 0, 1))
    return (
        seated.join(around, on=["place", "party", "day", "row_of_seats"])
        .filter((pl.col("seat") - pl.col("seat_right")).abs() < RADIO_REACH)
        .select(
            "person",
            other="person_right",
            start=pl.max_horizontal("start", "start_right"),
            end=pl.min_horizontal("end", "end_right"),
        )
        .filter(pl.col("person") != pl.col("other"), pl.col("start") < pl.col("end"))
        .sort("person", "start", "other")
    )


def make_friendships(rng: np.random.Generator, encounters: pl.DataFrame) -> pl.DataFrame:
    """`person, other`, each pair once. The more often two people meet, the likelier they are friends."""
    pairs = encounters.filter(pl.col("person") < pl.col("other")).group_by("person", "other").len()
    pairs = pairs.sort("person", "other")
    return pairs.filter(rng.random(len(pairs)) < 1 - 0.6 ** pairs["len"].to_numpy()).drop("len")


def waking_times(rng: np.random.Generator, calendar: Calendar, ends: np.ndarray) -> np.ndarray:
    """For each end minute, an epoch time in ms before it, from 08:00 to 22:00 local."""
    waking = np.flatnonzero((calendar.hour >= 8) & (calendar.hour < 22))
    minute = waking[rng.integers(0, np.searchsorted(waking, ends))]
    return epoch_ms(minute) + rng.integers(0, MINUTE_MS, len(ends))


def make_exchanges(
    rng: np.random.Generator, people: list[SimulatedPerson], friendships: pl.DataFrame, calendar: Calendar
) -> pl.DataFrame:
    """Calls and messages between friends, once for each side: `person, other, time, call, incoming`."""
    ends = np.array([person.end for person in people])
    pairs = friendships.to_numpy()
    pairs = pairs.repeat(rng.poisson(0.5 * ends[pairs].min(axis=1) / DAY), axis=0)
    caller, callee = rng.permuted(pairs, axis=1).T
    time = waking_times(rng, calendar, ends[pairs].min(axis=1))
    call = rng.random(len(pairs)) < 0.6
    return pl.concat(
        pl.DataFrame({"person": one, "other": other, "time": time, "call": call}).with_columns(
            incoming=incoming
        )
        for one, other, incoming in ((caller, callee, False), (callee, caller, True))
    )


def online_tables(
    rng: np.random.Generator, people: list[SimulatedPerson], friendships: pl.DataFrame, calendar: Calendar
) -> dict[str, pl.DataFrame]:
    """The four tables of `osn/`. As in a platform's export, `other` is an account, known or not."""
    count = len(people)
    codes = pl.Series([person.code for person in people])
    accounts = pl.Series(
        [person.account for person in people] + [f"fb{2 * 10**14 + n}" for n in range(8 * count)]
    )
    ends = np.array([person.end for person in people])
    community = np.array([person.community for person in people])

    # Outside friends come from a pool that overlaps with that of the neighbouring seats.
    owner = np.arange(count).repeat(12)
    outsider = count + (8 * owner + rng.integers(0, 32, len(owner))) % (8 * count)
    pairs = friendships.to_numpy()
    friends = pl.DataFrame(
        np.unique(np.vstack([pairs, pairs[:, ::-1], np.column_stack([owner, outsider])]), axis=0),
        ["person", "other"],
        orient="row",
    )

    # Outsiders post too, so that participants have posts to react to beyond the study.
    all_ends = np.r_[ends, np.full(8 * count, len(calendar.day))]
    rate = np.r_[rng.uniform(0.2, 1, count), np.full(8 * count, 0.1)]
    author = np.arange(len(accounts)).repeat(rng.poisson(rate * all_ends / DAY))
    posts = pl.DataFrame(
        {
            "other": author,
            "time": waking_times(rng, calendar, all_ends[author]),
            "post": [f"post{number}" for number in range(len(author))],
            "kind": rng.choice(["post", "photo", "video"], len(author), p=[0.5, 0.4, 0.1]),
        }
    )
    seen = friends.join(posts, on="other").sort("person", "time", "post")
    reactions = seen.with_columns(
        time=pl.col("time") + rng.integers(MINUTE_MS, 100 * MINUTE_MS, len(seen)),
        kind=pl.Series(np.where(rng.random(len(seen)) < 0.25, "comment", "reaction")),
    ).filter(rng.random(len(seen)) < 0.4, pl.col("time") < epoch_ms(ends[seen["person"].to_numpy()]))

    shared = rng.random(len(owner)) < 0.6
    page = np.where(
        shared, 40 + 12 * community[owner] + rng.integers(0, 12, len(owner)), rng.integers(0, 40, len(owner))
    )
    liker, page = np.unique(np.column_stack([owner, page]), axis=0).T

    participant = pl.lit(codes).gather(pl.col("person")).alias("participant")
    other = pl.lit(accounts).gather(pl.col("other")).alias("other")
    own_posts = (
        posts.filter(pl.col("other") < count).rename({"other": "person"}).sort("person", "time", "post")
    )
    return {
        "friendships": friends.select(participant, other),
        "posts": own_posts.select(participant, iso("time"), "post", "kind"),
        "reactions": reactions.select(participant, iso("time"), other, "post", "kind"),
        "page_likes": pl.DataFrame(
            {
                "participant": codes.gather(liker),
                "page": [f"page{number}" for number in page],
                "category": pl.Series(PAGE_CATEGORIES).gather(page % len(PAGE_CATEGORIES)),
            }
        ),
    }
