"""Where everyone goes: daily routines, outings with friends, the weekly meeting and holidays."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from mdf.simulator.lives.calendar import SATURDAY, SUNDAY, THURSDAY, Calendar, weekday
from mdf.simulator.lives.people import SimulatedPerson
from mdf.simulator.lives.town import Town

WALKING_RANGE = 1200  # metres
SHORTEST_STAY = 25  # minutes
ALONE = -1
EVERYONE = 0


class Visit(NamedTuple):
    """People are near each other when they share a place and a party, and their seats are close."""

    start: int
    end: int
    place: int
    party: int = ALONE
    seat: float = 0.0


def plan_stays(
    rng: np.random.Generator, people: list[SimulatedPerson], calendar: Calendar, town: Town
) -> pl.DataFrame:
    """Everyone's stays in order, as `person` and the fields of `Visit`. The gaps are journeys."""
    outings = _outings(rng, people, calendar, town)
    schema = {"start": pl.Int64, "end": pl.Int64, "place": pl.Int64, "party": pl.Int64, "seat": pl.Float64}
    frames = []
    for person in people:
        plans = _own_plans(rng, person, calendar, town) + outings[person.index]
        stays = _follow(sorted(plans), person, calendar, town)
        frames.append(pl.DataFrame(stays, schema, orient="row").with_columns(person=person.index))
    return pl.concat(frames, rechunk=True)


def travel_minutes(metres: float) -> int:
    if metres < WALKING_RANGE:
        return 1 + round(metres / 80)
    return 8 + round(min(metres / 330, 20 + metres / 1600))


def _own_plans(
    rng: np.random.Generator, person: SimulatedPerson, calendar: Calendar, town: Town
) -> list[Visit]:
    plans: list[Visit] = []

    def plan(day: int, start: float, end: float, place: int, party: int = ALONE) -> None:
        late, longer, shift = rng.normal(0, (0.12, 0.2, 0.7))
        plans.append(
            Visit(
                calendar.at(day, start + late),
                calendar.at(day, end + longer),
                place,
                party,
                person.index + shift,
            )
        )

    gym_days = rng.choice(5, rng.integers(0, 3), replace=False)
    arrival = rng.uniform(8.4, 9.6)
    colleagues = 1 + person.community
    last_day = int(calendar.day[person.end - 1])
    away = False
    for day in range(last_day + 1):
        today = weekday(day)
        if today == SATURDAY:
            # One in four goes away on the first weekend, so that short studies have holidays too.
            away = (person.index + day // 7) % 4 == 0 and (day < 7 or rng.random() < 0.6)
            resort = int(rng.integers(len(town.of_kind["hotel"])))
        if away and today >= SATURDAY:
            hotel, museum, trattoria = (
                town.of_kind[kind][resort] for kind in ("hotel", "museum", "trattoria")
            )
            if today == SATURDAY:
                plan(day, 12.5, 14, trattoria)
                plan(day, 14.5, 18, museum)
                morning = calendar.at(day + 1, 10) if day < last_day else person.end
                plans.append(Visit(calendar.at(day, 18.8), morning, hotel))
            else:
                plan(day, 10.5, 12.5, museum)
                plan(day, 13, 15, trattoria)
        elif today >= SATURDAY:
            if person.student and today == SATURDAY:
                plan(day, 8.1, 12, person.site, colleagues)
            elif rng.random() < 0.7:
                plan(day, 10.5, 12, person.venues["park" if today == SUNDAY else "supermarket"])
            if rng.random() < 0.5:
                plan(day, 15.5, 17.5, person.venues[rng.choice(["park", "cafe", "cinema"])])
        elif rng.random() < 0.95:
            meeting = today == THURSDAY
            if person.student:
                plan(day, 8.1, 13.2, person.site, colleagues)
                if not meeting and rng.random() < 0.3:
                    plan(day, 15, 17, person.venues["library"])
            else:
                plan(day, arrival, 14.6 if meeting else arrival + 8.3, person.site, colleagues)
            if meeting:
                plan(day, 15, 17, town.of_kind["meeting"][0], EVERYONE)
            if today in gym_days:
                plan(day, 18.3, 19.6, person.venues["gym"])
            elif rng.random() < 0.2:
                plan(day, 18.3, 19.1, person.venues["supermarket"])
    return plans


def _outings(
    rng: np.random.Generator, people: list[SimulatedPerson], calendar: Calendar, town: Town
) -> dict[int, list[Visit]]:
    """Evenings out. Each host has a fixed circle: two from nearby seats and one from anywhere."""
    outings = defaultdict(list)
    party = len(people) + 2  # above every community's number
    for host in people:
        circle = {host.index, int(rng.integers(len(people)))}
        circle |= set((host.index + rng.integers(-3, 4, 2)).clip(0, len(people) - 1).tolist())
        usual_day = rng.integers(7)
        for day in range(int(calendar.day[host.end - 1]) + 1):
            if rng.random() > (0.6 if weekday(day) == usual_day else 0.03):
                continue
            party += 1
            place = host.venues[rng.choice(["restaurant", "pub", "cinema", "cafe"])]
            visit = Visit(
                calendar.at(day, rng.uniform(20, 20.7)), calendar.at(day, rng.uniform(22, 23)), place, party
            )
            for guest in sorted(circle):
                if guest == host.index or rng.random() < 0.75:
                    outings[guest].append(visit)
    return outings


def _follow(plans: list[Visit], person: SimulatedPerson, calendar: Calendar, town: Town) -> list[Visit]:
    """Keep the plans that can be reached in time, and go home between them when it is worth it."""

    def journey(origin: int, destination: int) -> int:
        return travel_minutes(town.distance(origin, destination))

    stays = [Visit(0, person.start + SHORTEST_STAY, person.home(0))]
    for plan in [*plans, None]:
        last = stays[-1]
        home = person.home(int(calendar.day[min(last.end, person.end - 1)]))
        at_home = town.places[last.place].kind == "home"
        back = last.end + journey(last.place, home)
        if plan is None:
            if not at_home:
                stays.append(Visit(back, person.end, home))
            break
        if not at_home and plan.start - journey(home, plan.place) - back >= 2 * SHORTEST_STAY:
            stays.append(last := Visit(back, back + SHORTEST_STAY, home))
        start = max(plan.start, last.end + journey(last.place, plan.place))
        if plan.end - start < SHORTEST_STAY or plan.place == last.place:
            continue
        stays[-1] = last._replace(end=start - journey(last.place, plan.place))
        stays.append(plan._replace(start=start))
    stays[-1] = stays[-1]._replace(end=person.end)
    return [
        stay._replace(start=max(stay.start, person.start), end=min(stay.end, person.end))
        for stay in stays
        if stay.start < person.end
    ]
