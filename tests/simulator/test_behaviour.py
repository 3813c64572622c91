"""The made-up lives hold together, and the logs follow them."""

import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from mdf.simulator.lives.calendar import make_calendar
from mdf.simulator.lives.people import home_count, make_people
from mdf.simulator.lives.routines import plan_stays
from mdf.simulator.lives.social import find_encounters
from mdf.simulator.lives.town import make_town


def during(events, spans):
    joined = events.join(spans, on="participant", suffix="_true")
    return joined.filter(pl.col("time").is_between("start", "end", closed="left"))


def columns(raw_lines, file, **positions):
    rows = [
        (participant, int(fields[0]), *(float(fields[position]) for position in positions.values()))
        for (participant, name), lines in raw_lines.items()
        if name == file
        for fields in (line.split("\t") for line in lines)
    ]
    return pl.DataFrame(rows, ["participant", "time", *positions], orient="row")


def test_days_have_23_and_25_hours_at_the_clock_changes():
    calendar = make_calendar(230)
    lengths = np.bincount(calendar.day)
    assert {day: length for day, length in enumerate(lengths) if length != 1440} == {4: 1380, 221: 1500}
    assert {calendar.hour[calendar.at(day, 8.5)] for day in range(230)} == {8.5}


def test_fixes_lie_at_the_true_stays_but_for_jumps_and_stale_ones(raw_lines, true_table):
    fixes = during(columns(raw_lines, "location.csv", latitude=1, longitude=2, fixed=7), true_table("stays"))
    north = (fixes["latitude"] - fixes["latitude_true"]).to_numpy() * 111_200
    east = (fixes["longitude"] - fixes["longitude_true"]).to_numpy() * 80_400
    age = (fixes["time"] - fixes["fixed"]).to_numpy()
    error = np.hypot(east, north)[age < 60_000]
    assert 5 < np.median(error) < 30
    assert 0 < (error > 500).mean() < 0.01
    assert age.min() > 0 and age.max() > 3_600_000


def test_labels_tile_the_time_and_agree_with_the_zones(simulated, true_table):
    labels = true_table("labels")
    assert set(labels["label"]) == {"home", "school", "workplace", "meeting", "free_time", "holiday"}
    assert labels.select((pl.col("start") == pl.col("end").shift()).over("participant").all()).item()

    zones = json.loads(simulated.zones.read_text())["features"]
    homes = set(true_table("homes").select("participant", "place").rows())
    for stay in during(true_table("stays").rename({"start": "time"}).drop("end"), labels).iter_rows(
        named=True
    ):
        point, inside = (stay["longitude"], stay["latitude"]), set()
        for zone in zones:
            ring = np.array(zone["geometry"]["coordinates"][0])
            if (ring.min(axis=0) < point).all() and (point < ring.max(axis=0)).all():
                inside.add(zone["properties"]["label"])
        expected = {"holiday": set(), "home": {"region"}, "free_time": {"region"}}
        expected["meeting"] = {"region", "workplace", "meeting"}
        assert inside == expected.get(stay["label"], {"region", stay["label"]})
        assert (stay["label"] == "home") == ((stay["participant"], stay["place"]) in homes)


def test_every_public_place_visited_is_a_poi(simulated, true_table):
    pois = json.loads(simulated.pois.read_text())["features"]
    assert {poi["geometry"]["type"] for poi in pois} == {"Point", "Polygon"}
    visited = {place for place in true_table("stays")["place"] if not place.startswith("home")}
    assert visited <= {poi["properties"]["name"] for poi in pois}


def test_ringer_and_apps_follow_the_context(raw_lines, true_table):
    labels = true_table("labels")
    audio = during(columns(raw_lines, "audio.csv", ringer=1), labels)
    audible = dict(audio.group_by("label").agg((pl.col("ringer") == 2).mean()).rows())
    assert audible["school"] < 0.3 < audible["home"]
    uses = during(true_table("app_uses"), labels)
    for_work = pl.col("app").is_in(["com.Slack", "com.google.android.gm", "com.google.android.calendar"])
    share = dict(uses.group_by("label").agg(for_work.mean()).rows())
    assert share["workplace"] > 2 * share["home"]


def test_reactions_are_to_earlier_posts_of_friends(simulated):
    friendships, posts, reactions, likes = (
        pl.read_csv(simulated.osn / f"{name}.csv")
        for name in ("friendships", "posts", "reactions", "page_likes")
    )
    assert likes.columns == ["participant", "page", "category"]
    assert reactions.join(friendships, on=["participant", "other"], how="anti").is_empty()
    code = dict(pl.read_csv(simulated.roster).select("account", "participant").rows())
    assert set(friendships["other"]) - set(code)
    posted = {post: (author, datetime.fromisoformat(time)) for author, time, post, _ in posts.rows()}
    inside = [row for row in reactions.rows() if row[2] in code]
    assert inside
    for _, time, other, post, _ in inside:
        assert posted[post][0] == code[other] and posted[post][1] < datetime.fromisoformat(time)


@pytest.fixture(scope="module")
def long_study():
    rng, calendar = np.random.default_rng(1), make_calendar(60)
    town = make_town(rng, home_count(31), 4)
    people = make_people(rng, 31, calendar, town)
    return calendar, people, plan_stays(rng, people, calendar, town)


def test_in_a_long_study_one_moves_house_and_many_drop_out(long_study):
    calendar, people, stays = long_study
    (_, old), (day, new) = people[0].homes
    own = stays.filter(person=0)
    assert (
        own.filter(place=old)["end"].max() < own.filter(place=new)["start"].min() < calendar.at(day + 3, 12)
    )
    assert people[0].end == len(calendar.day)
    assert sum(person.end < calendar.at(30, 12) for person in people) > 15
    assert stays.select((pl.col("start") > pl.col("end").shift()).over("person").all()).item()
    assert (stays["start"] < stays["end"]).all()


def test_encounters_are_mutual_and_mostly_within_communities(long_study):
    _, people, stays = long_study
    encounters = set(find_encounters(stays).rows())
    assert encounters == {(other, one, start, end) for one, other, start, end in encounters}
    within = [people[one].community == people[other].community for one, other, *_ in encounters]
    assert 0.6 < np.mean(within) < 1
    assert len({(one, other) for one, other, *_ in encounters}) < 31 * 30 / 2
