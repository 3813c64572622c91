"""The participants: their communities, phones, time in the study, and the faults planted on them."""

import math
import uuid
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdf.simulator.clock import DAY, Clock
from mdf.simulator.java import macs
from mdf.simulator.town import COMMUNITIES_PER_SITE, VENUE_TAGS, Town

COMMUNITY_SIZE = 8
KEEN_DAYS = 9  # nobody drops out, or tires of the app, before this
FAULT_CYCLE = 16  # each planted fault recurs once in this many participants
SHORTEST_STUDY_WITH_A_MOVE = 21
STOPPING_LOGS = ("cells.csv", "wifi_scans.csv", "activity.csv")


class Model(NamedTuple):
    brand: str
    name: str
    launcher: str
    gyroscope: bool
    barometer: bool


MODELS = (
    Model("samsung", "SM-G930F", "com.sec.android.app.launcher", True, True),
    Model("HUAWEI", "ALE-L21", "com.huawei.android.launcher", False, False),
    Model("samsung", "SM-J530F", "com.sec.android.app.launcher", False, False),
    Model("xiaomi", "Redmi Note 4", "com.miui.home", True, False),
    Model("motorola", "Moto G (5)", "com.android.launcher3", False, False),
)


class Install(NamedTuple):
    device: str
    start: int
    end: int


@dataclass(frozen=True)
class Person:
    index: int
    code: str
    account: str
    community: int
    site: int  # the school or workplace
    student: bool
    homes: list[tuple[int, int]]  # the first day in each, and the place
    venues: dict[str, int]  # the favourite of each kind
    start: int
    end: int
    model: Model
    installs: list[Install]
    bluetooth: str
    wifi_direct: str
    number: str  # without the country code
    stopped_log: tuple[str, int] | None  # a file, and the minute from which it is no longer written
    resends: bool

    @property
    def group(self) -> str:
        return f"{'class' if self.student else 'office'}-{self.community // 2 + 1}"

    def home(self, day: int) -> int:
        return next(place for first, place in reversed(self.homes) if first <= day)


def community_count(participants: int) -> int:
    return max(2, math.ceil(participants / COMMUNITY_SIZE))


def home_count(participants: int) -> int:
    """One each, and one more for everyone who may move."""
    return participants + math.ceil(participants / FAULT_CYCLE)


def make_people(rng: np.random.Generator, participants: int, clock: Clock, town: Town) -> list[Person]:
    bluetooth, wifi_direct = macs(rng, participants).str.to_uppercase(), macs(rng, participants)
    numbers = 3_330_000_000 + rng.choice(10_000_000, participants, replace=False)
    accounts = 10**14 + rng.choice(10**9, participants, replace=False)
    width = max(2, len(str(participants)))
    people = []
    for index, days in enumerate(_days_enrolled(rng, participants, clock.days)):
        community = index * community_count(participants) // participants
        student = community % 2 == 0
        site = town.of_kind["school" if student else "workplace"][community // 2 // COMMUNITIES_PER_SITE]
        start = clock.at(0, rng.uniform(6, 7))
        end = len(clock.day) if days == clock.days else clock.at(days - 1, rng.uniform(18, 23))
        cycle, turn = divmod(index, FAULT_CYCLE)
        homes = [(0, town.of_kind["home"][index])]
        if turn == 0 and days >= SHORTEST_STUDY_WITH_A_MOVE:
            homes.append((days // 2, town.of_kind["home"][participants + cycle]))
        edges = [start, (start + end) // 2, end] if turn == 1 % participants else [start, end]
        stopped = (STOPPING_LOGS[cycle % len(STOPPING_LOGS)], min(3 * DAY, (start + end) // 2))
        people.append(
            Person(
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
                model=MODELS[index % len(MODELS)],
                installs=[
                    Install(str(uuid.UUID(bytes=rng.bytes(16), version=4)), *edges[step : step + 2])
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
    share[np.argsort(-share)[0]], share[0] = share[0], 1  # the first participant stays to the end
    keen = min(days, KEEN_DAYS)
    return (keen + np.ceil(share * (days - keen))).astype(int).tolist()


def _nearby(rng: np.random.Generator, town: Town, kind: str, home: int) -> int:
    places = np.array(town.of_kind[kind])
    distance = np.hypot(town.east[places] - town.east[home], town.north[places] - town.north[home])
    return int(rng.choice(places[np.argsort(distance)[:2]]))
