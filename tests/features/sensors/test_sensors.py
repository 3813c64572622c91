"""Each sensor's features against values worked out by hand."""

import math
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mdf

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)
KILOMETRE = 1000 / 111_195.08  # degrees of latitude


def rows(minutes, **columns):
    times = [MONDAY + timedelta(minutes=minute) for minute in minutes]
    given = {name: pl.Series(v) if isinstance(v, list) else pl.lit(v) for name, v in columns.items()}
    return pl.DataFrame({"time": times}).with_columns(participant=pl.lit("ann"), **given)


def features(segment="day", **frames):
    return mdf.compute_features(frames, segment, timezone="UTC")


def check(found, sensor, row=0, **expected):
    actual = {name: found[f"{sensor}_{name}"][row] for name in expected}
    numbers = {name: value for name, value in expected.items() if isinstance(value, int | float)}
    assert actual == expected | {
        name: pytest.approx(value, rel=1e-4, abs=1e-6) for name, value in numbers.items()
    }


def test_screen():
    # 10 minutes with an unlock inside, 2 minutes, and 30 of which 10 fall after midnight.
    display = rows(
        [480, 481, 490, 600, 602, 1420, 1450],
        state=["on", "on", "off", "on", "doze", "on", "off"],
        unlocked=[False, True, False, False, False, True, False],
    )
    found = features(display=display)
    check(found, "screen", episodes=3, minutes=32, unlocks=2, first_use=8, last_use=23 + 40 / 60)
    check(found, "screen", episode_mean=32 / 3, episode_median=10, episode_min=2, episode_max=20)
    check(found, "screen", episode_std=math.sqrt((100 + 4 + 400 - 32**2 / 3) / 2))
    check(found, "screen", 1, episodes=1, minutes=10, first_use=0, unlocks=0)


def test_an_episode_is_judged_whole_before_it_is_split():
    display = rows([1200, 1680, 1700, 1705], state=["on", "off", "on", "off"])  # 4 hours on each day
    assert features(display=display)["screen_minutes"].to_list() == [0, 5]


def test_a_lost_off_makes_no_long_episode():
    check(
        features(display=rows([60, 300, 303], state=["on", "on", "off"])), "screen", minutes=3, unlocks=None
    )


def test_two_phones_screens_count_once():
    display = rows([0, 5, 10, 12], state=["on", "on", "off", "off"], device=["a", "b", "a", "b"])
    check(features(display=display), "screen", episodes=1, minutes=12)


def test_apps():
    uses = rows(
        [540, 600, 660, 1438],
        app=["com.whatsapp", "com.whatsapp", "org.example.a", "org.example.b"],
        duration=[60.0, 120.0, 30.0, 300.0],
    )
    found = mdf.compute_features(uses, sensors="apps", timezone="UTC", apps="com.whatsapp")
    check(found, "apps", uses=4, distinct=3, entropy=1.5 * math.log(2), first_use=9, minutes=5.5, use_max=2)
    check(found, "apps_category_communication", uses=2, distinct=1, entropy=0, minutes=3, last_use=10)
    check(found, "apps_category_unknown", uses=2, minutes=2.5)
    check(found, "apps_app_com_whatsapp", uses=2, minutes=3, first_use=9)


@pytest.mark.parametrize("knows_plug", [True, False])
def test_battery(knows_plug):
    # An hour at 12%/h, half an hour of charging, then an hour at 6%/h.
    levels = [0.8 - 0.02 * i for i in range(7)] + [0.75, 0.85] + [0.9 - 0.01 * i for i in range(7)]
    battery = rows(range(0, 160, 10), level=levels, plugged=[False] * 6 + [True] * 3 + [False] * 7)
    found = features(battery=battery if knows_plug else battery.drop("plugged"))
    check(found, "battery", charge_episodes=1, charge_minutes=30, discharge_episodes=2, discharge_minutes=130)
    check(found, "battery", discharge_episode_mean=65, discharge_episode_max=70, drain_max=12)
    check(found, "battery", drain_mean=16 / (110 / 60), level_mean=sum(levels) / 16, level_min=0.68)


def test_no_battery_episode_spans_a_gap():
    found = features(battery=rows([600, 1080], level=[0.8, 0.2], plugged=False))
    check(found, "battery", discharge_episodes=2, discharge_minutes=2, drain_mean=None, drain_max=None)


def test_a_new_phone_is_no_drain():
    battery = rows(range(40), level=[0.9] * 20 + [0.3] * 20, plugged=False, device=["a"] * 20 + ["b"] * 20)
    check(features(battery=battery), "battery", drain_mean=0, discharge_minutes=40)


def test_calls_and_messages():
    calls = rows(
        [60, 120, 180, 240, 300],
        number=["a", "a", "b", "c", "a"],
        incoming=[True, True, True, True, False],
        missed=[False, False, False, True, False],
        duration=[10.0, 20.0, 60.0, 0.0, 5.0],
    )
    found = features(calls=calls, sms=calls.drop("missed", "duration"))
    check(found, "calls", count=5, contacts=3, in_out_ratio=3, out_count=1, out_duration=5, out_first=5)
    check(found, "calls_in", count=3, contacts=2, top_contact=2, first=1, last=3, duration=90)
    check(found, "calls_in_duration", mean=30, median=20, min=10, max=60, std=math.sqrt(700))
    check(found, "calls_missed", count=1, contacts=1, top_contact=1, first=4)
    check(found, "sms", in_count=4, in_contacts=3, out_count=1, in_out_ratio=4, in_top_contact=2)
    bare = features(calls=calls.drop("missed", "duration"))
    check(bare, "calls", in_count=4, missed_count=None, missed_contacts=None, in_duration=None)


def commuter(days=4, longitude=10.0):
    """At home, and 2 km north from 09:00 to 17:00; on the last day 1 km north instead."""
    minutes = range(0, days * 1440, 5)
    north = [(540 <= m % 1440 < 1020) * (1 if m // 1440 == days - 1 else 2) for m in minutes]
    return rows(minutes, latitude=[45 + km * KILOMETRE for km in north], longitude=longitude)


def test_location():
    found = features(location=commuter())
    check(found, "location", 1, distance=4000, speed_mean=4000 / 86400, speed_max=2000 / 300)
    check(found, "location", 1, speed_variance=(20 / 3) ** 2 * 2 / 288 * (1 - 2 / 288), moving_share=2 / 288)
    variance = 2 / 9 * (2 * KILOMETRE) ** 2
    check(found, "location", 1, log_variance=math.log(variance), radius_of_gyration=2000 * math.sqrt(2 / 9))
    assert found["location_variance"][1] == pytest.approx(variance)
    check(found, "location", 1, max_distance_from_home=2000, places=2, stays=3, transitions=2)
    check(found, "location", 1, home_minutes=960, top1_minutes=960, top2_minutes=480, top3_minutes=0)
    check(found, "location", 1, stay_mean=480, stay_median=480, stay_min=422.5, stay_max=537.5)
    entropy = math.log(3) - 2 / 3 * math.log(2)
    check(found, "location", 1, entropy=entropy, normalised_entropy=entropy / math.log(2))
    check(found, "location", 1, routine=2 / 3 + 1 / 3 * 2 / 3)
    check(found, "location", 3, routine=2 / 3, distance=2000)


def test_noise_and_jumps_add_no_distance():
    latitudes = [45 + (i % 2) * 0.02 * KILOMETRE for i in range(100)]
    latitudes[50:53] = [52.0] * 3
    found = features(location=rows(range(0, 500, 5), latitude=latitudes, longitude=10.0))
    check(found, "location", distance=0, stays=1, home_minutes=None, max_distance_from_home=None)


def test_useless_fixes_give_nulls_and_not_zeros():
    fixes = rows(range(0, 240, 5), latitude=45.0, longitude=10.0, accuracy=[10.0] * 12 + [3000.0] * 36)
    assert features("1h", location=fixes)["location_stay_minutes"][:3].to_list() == [55, None, None]


def test_the_antimeridian_is_no_distance():
    found = features(location=rows(range(0, 100, 5), latitude=1.0, longitude=[179.9999, -179.9999] * 10))
    assert found["location_variance"][0] == pytest.approx(1e-8, rel=1e-3)
    check(found, "location", radius_of_gyration=11.118)


def test_stored_places_are_used_and_give_poi_time(make_study):
    study = make_study(location=commuter())
    before = mdf.compute_features(study, sensors="location")
    pois = pl.DataFrame({"category": ["cafe"], "latitude": [45 + 2 * KILOMETRE], "longitude": [10.0]})
    mdf.find_places(study, pois=pois)
    after = mdf.compute_features(study, sensors="location")
    assert after.select(before.columns).equals(before)
    assert after["location_poi_cafe_minutes"].to_list() == [480, 480, 480, 0]
    mdf.find_places(study, radius=5000)
    assert mdf.compute_features(study, sensors="location")["location_places"].to_list() == [1] * 4


def test_bluetooth():
    # Hourly scans: a watch in 20 of 24, two strangers, and empty scans in the last 4 hours.
    scans = pl.concat(
        [
            rows(range(0, 1440, 60), address=["watch"] * 20 + [None] * 4),
            rows([0, 60, 120, 60], address=["x", "x", "x", "y"]),
        ]
    )
    links = rows([30, 40, 75], address=["watch", "car", None])
    found = features(bluetooth_scans=scans, bluetooth_connections=links)
    check(found, "bluetooth", scans=24, devices=3, sightings=24, top_device_scans=20, connected_minutes=45)
    check(found, "bluetooth", own_devices=1, own_sightings=20, other_devices=2, other_top_device_scans=3)
    assert features("6h,20-24", bluetooth_scans=scans)["bluetooth_devices"].to_list() == [3, 1, 1, 1, 0]


def test_only_empty_scans_give_nulls():
    scans = rows(range(100), address=[None] * 100).cast({"address": pl.String})
    check(features(bluetooth_scans=scans), "bluetooth", devices=None, coverage=100 / 1440)


def test_wifi_and_cells():
    scans = rows(
        [0, 0, 4, 4, 8, 12],
        bssid=["a", "b", "a", "b", "b", None],
        connected=[True, False] * 2 + [False, None],
    )
    cells = rows([0, 0, 1, 2], technology="lte", cell=["a", "b", "a", None])
    found = features(wifi_scans=scans, cells=cells)
    check(found, "wifi", scans=4, devices=2, top_device_scans=3, connected_minutes=8)
    check(found, "cells", distinct=2, top_cell_scans=2)


def test_activity():
    winners = ["still"] * 4 + ["unknown", "walking", "running", "in_vehicle", "on_bicycle"]
    confidences = {name: [90 * (name == winner) for winner in winners] for name in set(winners)}
    found = features(activity=rows([*range(8), 100], **confidences))
    check(found, "activity", still_minutes=4, on_foot_minutes=2, in_vehicle_minutes=1, cycling_minutes=1)
    check(found, "activity", commonest="still", changes=2)


def test_light_and_motion():
    means = {
        f"accelerometer_{axis}_mean": values
        for axis, values in zip("xyz", ([3.0, 0], [4.0, 0], [0, 9.0]), strict=True)
    }
    spreads = {f"accelerometer_{axis}_std": value for axis, value in zip("xyz", (1.0, 2.0, 2.0), strict=True)}
    found = features(
        environment=rows([0, 1, 2], light_mean=[0.0, 5.0, 100.0]),
        motion=rows([0, 1], **{name: list(map(float, v)) for name, v in means.items()}, **spreads),
    )
    check(found, "light", lux_mean=35, lux_median=5, lux_min=0, lux_max=100, dark_minutes=2)
    check(
        found,
        "motion",
        acceleration_mean=7,
        acceleration_max=9,
        acceleration_std=math.sqrt(8),
        shaking_mean=3,
    )


def test_audio_weather_calendar_and_photos():
    found = features(
        audio=rows(
            range(4), ringer_mode=["silent", "silent", "vibrate", "normal"], headset_on=[True] + [False] * 3
        ),
        weather=rows([0, 60, 150], temperature=[0.0, 10.0, 4.0], code=[601, 500, 800]),
        calendar=rows([0, 1, 1, 2], busy=[None, True, True, True]),
        multimedia=rows([1, 2, 3], kind=["photo", "photo", "video"]),
    )
    check(found, "audio", silent_minutes=2, vibrate_minutes=1, headset_minutes=1, music_minutes=None)
    check(
        found,
        "weather",
        temperature_mean=(900 + 240) / 210,
        temperature_max=10,
        rain_minutes=90,
        snow_minutes=60,
    )
    check(found, "calendar", busy_minutes=2)
    check(found, "multimedia", photos=2, videos=1)


def test_time_near_others_follows_the_scans():
    scans = rows(range(0, 120, 10), address="x")
    found = features(
        "1h", contacts=rows([0, 0, 10, 40], other=["bob", "cy", "bob", "bob"]), bluetooth_scans=scans
    )
    assert found["contacts_minutes"][:3].to_list() == [30, 0, None]
    assert found["contacts_people"][:3].to_list() == [2, 0, None]


def test_online():
    found = features(
        posts=rows([1, 2], post=["p", "q"], kind="post"),
        reactions=rows([1, 2, 3], other=["bob", "bob", "cy"], kind=["comment", "reaction", "reaction"]),
    )
    check(found, "posts", count=2)
    check(found, "reactions", count=3, comments=1, people=2)


def test_own_devices_go_by_clock_hours_for_everyone():
    # Twelve sightings, in only six hours of the clock.
    scans = rows([120 * hour + minute for hour in range(6) for minute in (45, 55)], address="watch")
    found = features(bluetooth_scans=pl.concat(scans.with_columns(participant=pl.lit(p)) for p in "abcdef"))
    assert found.select("bluetooth_own_devices", "bluetooth_other_devices").rows() == [(0, 1)] * 6
