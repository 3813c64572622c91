"""The participants: their communities, phones, time in the study, and the faults planted on them."""

import math
import uuid
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from mdf.simulator.lives.calendar import DAY, Calendar
from mdf.simulator.lives.town import COMMUNITIES_PER_SITE, VENUE_TAGS, Town

COMMUNITY_SIZE = 8
KEEN_DAYS = 9  # nobody drops out, or tires of the app, before this
FAULT_CYCLE = 16  # each planted fault recurs once in this many participants
SHORTEST_STUDY_WITH_A_MOVE = 21
STOPPING_LOGS = ("cells.csv", "wifi_scans.csv", "activity.csv")


class PhoneModel(NamedTuple):
    brand: str
    name: str
    launcher: str
    gyroscope: bool
    barometer: bool


PHONE_MODELS = (
    PhoneModel("samsung", "SM-G930F", "com.sec.android.app.launcher", True, True),
    PhoneModel("HUAWEI", "ALE-L21", "com.huawei.android.launcher", False, False),
    PhoneModel("samsung", "SM-J530F", "com.sec.android.app.launcher", False, False),
    PhoneModel("xiaomi", "Redmi Note 4", "com.miui.home", True, False),
    PhoneModel("motorola", "Moto G (5)", "com.android.launcher3", False, False),
)


class AppInstall(NamedTuple):
    device: str
    start: int
    end: int


@dataclass(frozen=True)
class SimulatedPerson:
    index: int
    code: str
    account: str
    community: int
    site: int  # the school or workplace
    student: bool
    homes: list[tuple[int, int]]  # the first day in each, and the place
    venues: dict[str, int]  # the favourite of each kind
    start: int  # the minutes of enrolment and of leaving
    end: int
    model: PhoneModel
    installs: list[AppInstall]
    bluetooth: str
    wifi_direct: str
    number: str  # without the country code
    stopped_log: tuple[str, int] | None  # a file, and the minute from which it is no longer written
    resends: bool  # whether the phone sends an upload twice

    @property
    def group(self) -> str:
        return f"{'class' if self.student else 'office'}-{self.community // 2 + 1}"

    def home(self, day: int) -> int:
        return next(place for first, place in reversed(self.homes) if first <= day)


def community_count(participants: int) -> int:
    return max(2, math.ceil(participants / COMMUNITY_SIZE))


def home_count(participants: int) -> int:
    """One home for each participant, and one more for everyone who may move."""
    return participants + math.ceil(participants / FAULT_CYCLE)


def random_addresses(rng: np.random.Generator, count: int) -> pl.Series:
    """Random unicast hardware addresses in lower case."""
    octets = rng.integers(0, 256, (count, 6), dtype=np.uint8)
    octets[:, 0] &= 0xFC  # clears the bits for multicast and for a local address
    return pl.Series([row.tobytes().hex(":") for row in octets], dtype=pl.String)


def make_people(
    rng: np.random.Generator, participants: int, calendar: Calendar, town: Town
) -> list[SimulatedPerson]:
    bluetooth, wifi_direct = (
        random_addresses(rng, participants).str.to_uppercase(),
        random_addresses(rng, participants),
    )
    numbers = 3_330_000_000 + rng.choice(10_000_000, participants, replace=False)
    accounts = 10**14 + rng.choice(10**9, participants, replace=False)
    width = max(2, len(str(participants)))
    people = []
    for index, days in enumerate(_days_enrolled(rng, participants, calendar.days)):
        community = index * community_count(participants) // participants
        student = community % 2 == 0
        site = town.of_kind["school" if student else "workplace"][community // 2 // COMMUNITIES_PER_SITE]
        start = calendar.at(0, rng.uniform(6, 7))
        end = len(calendar.day) if days == calendar.days else calendar.at(days - 1, rng.uniform(18, 23))
        # In each cycle, the first person moves home, the second reinstalls the app, the third has a log
        # that stops, and the fourth sends an upload twice.
        cycle, turn = divmod(index, FAULT_CYCLE)
        homes = [(0, town.of_kind["home"][index])]
        if turn == 0 and days >= SHORTEST_STUDY_WITH_A_MOVE:
            homes.append((days // 2, town.of_kind["home"][participants + cycle]))
        edges = [start, (start + end) // 2, end] if turn == 1 % participants else [start, end]
        stopped = (STOPPING_LOGS[cycle % len(STOPPING_LOGS)], min(3 * DAY, (start + end) // 2))
        people.append(
            SimulatedPerson(
                index=index,
                code=f"p{index + 1:0{width}}",
                account=f"fb{accounts[index]}",
                community=community,
                site=site,
                student=student,
                homes=homes,
                venues={kind: _nearby(rng, town, kind, homes[0][1]) for kind in VENUE_TAGS},
                start=start,
                end=end,
                model=PHONE_MODELS[index % len(PHONE_MODELS)],
                installs=[
                    AppInstall(str(uuid.UUID(bytes=rng.bytes(16), version=4)), *edges[step : step + 2])
                    for step in range(len(edges) - 1)
                ],
                bluetooth=bluetooth[index],
                wifi_direct=wifi_direct[index],
                number=str(numbers[index]),
                stopped_log=stopped if turn == 2 % participants else None,
                resends=turn == 3 % participants,
            )
        )
    return people


def _days_enrolled(rng: np.random.Generator, participants: int, days: int) -> list[int]:
    """Most leave early, as in MDF. The shares are quantiles, so that the size hardly depends on the seed."""
    share = ((rng.permutation(participants) + 0.5) / participants) ** 4
    # The first participant stays to the end, and hands their share to whoever had the largest.
    share[np.argsort(-share)[0]] = share[0]
    share[0] = 1
    keen = min(days, KEEN_DAYS)
    return (keen + np.ceil(share * (days - keen))).astype(int).tolist()


def _nearby(rng: np.random.Generator, town: Town, kind: str, home: int) -> int:
    """One of the two places of this kind that are nearest to `home`."""
    places = np.array(town.of_kind[kind])
    distance = np.hypot(town.east[places] - town.east[home], town.north[places] - town.north[home])
    return int(rng.choice(places[np.argsort(distance)[:2]]))
