"""What a silence means in each style of logging, against values worked out by hand."""

import math
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mdf
from mdf._utils.errors import MdfError
from mdf.features.context import context_at
from mdf.features.context.encoder import ContextEncoder
from mdf.features.coverage import logging_styles
from mdf.tasks.pcars.data.situations import situations

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


def rows(minutes, **columns):
    times = [MONDAY + timedelta(minutes=minute) for minute in minutes]
    given = {name: pl.Series(v) if isinstance(v, list) else pl.lit(v) for name, v in columns.items()}
    return pl.DataFrame({"time": times}).with_columns(participant=pl.lit("ann"), **given)


def values(names, segment="day", row=0, **frames):
    found = mdf.compute_features(frames, segment, timezone="UTC", only=names)
    return found.select(names.split(",")).row(row)


def charged_overnight(last_level=0.96):
    """Full from 00:04 to 07:00, then a point lost at 07:10, 07:30, 08:30 and 11:00."""
    levels = [0.98, 0.99, 1.0, 1.0, 0.99, 0.98, 0.97, last_level]
    return rows([0, 1, 4, 420, 430, 450, 510, 660], level=levels, plugged=[True] * 3 + [False] * 5)


def timers(minutes):
    return {"cells": rows(minutes, technology="lte"), "environment": rows(minutes, light_mean=1.0)}


POWER = "battery_charge_minutes,battery_discharge_minutes,battery_discharge_episodes,battery_drain_mean"


def test_a_state_logged_on_change_holds_until_the_next_row():
    assert values(POWER, battery=charged_overnight()) == pytest.approx((420, 241, 1, 1))
    assert values("battery_coverage,battery_level_median", "1h", 3, battery=charged_overnight()) == (1, 1)
    assert values("battery_level_median", battery=charged_overnight()) == (1,)


def test_a_state_that_jumped_did_not_hold():
    charge, discharge, episodes, drain = values(POWER, battery=charged_overnight(last_level=0.5))
    assert (charge, episodes, drain) == pytest.approx((420, 2, 2))
    assert 90 < discharge < 110  # to 08:30, and a usual wait after that


def test_a_short_unlogged_charge_is_no_time_off_power():
    battery = rows([0, 10, 20, 30, 55, 65], level=[0.8, 0.79, 0.78, 0.77, 0.96, 0.95], plugged=False)
    found = mdf.compute_features({"battery": battery}, timezone="UTC", logging={"battery": "change"})
    # To the row at 00:30 and a usual wait of 10 after it, then from 00:55 to a minute past the last row.
    assert found["battery_discharge_minutes"].item() == pytest.approx(40 + 11)


def test_a_state_does_not_hold_while_the_phone_is_off():
    found = values(POWER, battery=charged_overnight(), **timers([*range(60), *range(415, 660)]))
    assert found[:2] == pytest.approx((60, 240))


def test_timers_that_rest_while_other_logs_go_on_are_no_outage():
    found = values(POWER, battery=charged_overnight(), **timers([*range(425), *range(700, 720)]))
    assert found[:3] == (420, 299, 1)


def test_a_timer_that_falls_silent_holds_nothing():
    battery = rows([*range(60), *range(420, 480)], level=1.0, plugged=True)
    assert values("battery_charge_minutes,battery_charge_episodes", battery=battery) == (120, 2)


def test_activity_on_change_and_a_ride_that_never_ends():
    names = ["still", "walking", "in_vehicle", "still", "in_vehicle", "still"]
    confidences = {name: [100 * (name == now) for now in names] for name in set(names)}
    found = values(
        "activity_still_minutes,activity_on_foot_minutes,activity_in_vehicle_minutes",
        activity=rows([0, 480, 490, 520, 700, 1400], **confidences),
    )
    assert found == (480 + 180 + 1, 10, 30 + 10)  # the last ride stands for the median wait


def test_a_stopped_car_is_a_car():
    activity = rows(range(30), in_vehicle=100, still=[100 * (minute % 3 == 1) for minute in range(30)])
    names = "activity_in_vehicle_minutes,activity_still_minutes,activity_changes"
    assert values(names, activity=activity) == (30, 0, 0)


def test_bursts_cover_their_pauses_but_no_outage():
    minutes = [20 * cycle + minute for cycle in (*range(6), *range(30, 36)) for minute in range(5)]
    covered, dark = values("light_coverage,light_dark_minutes", environment=rows(minutes, light_mean=0.0))
    assert (covered * 1440, dark) == pytest.approx((240, 240))


def test_a_rise_off_power_is_no_drain():
    levels = [0.4, 0.39, 0.38, 0.37, 0.6, 0.59, 0.6, 0.59, 0.58]
    battery = rows(range(0, 90, 10), level=levels, plugged=False)
    names = "battery_drain_mean,battery_drain_max,battery_discharge_episodes"
    assert values(names, battery=battery) == pytest.approx((6, 6, 2))


def test_one_quiet_sensor_does_not_turn_the_screen_off_but_two_do():
    display, awake = rows([60, 301], state=["on", "off"]), [*range(70), *range(300, 400)]
    assert values("screen_minutes", display=display, battery=rows(awake, level=0.5)) == (241,)
    assert values("screen_minutes", display=display, **timers(awake)) == (10,)


def test_a_flat_battery_turns_the_screen_off():
    battery = rows([*range(70), *range(300, 400)], level=0.0, plugged=False)
    assert values("screen_minutes", display=rows([60, 301], state=["on", "off"]), battery=battery) == (10,)


def test_a_quiet_night_has_no_screen_time_but_a_stopped_log_has_null():
    display = rows([0, 5, 600, 605, 6000, 6005], state=["on", "off"] * 3)
    assert values("screen_minutes,screen_coverage", "1h", 4, display=display) == (0, 1)
    assert values("screen_minutes,screen_coverage", "day", 2, display=display) == (None, 0)


@pytest.mark.parametrize(
    ("minutes", "states", "expected"),
    [
        ([0, 50, 52], "UUo", 2),  # the first lock was lost
        ([0, 0.1, 20, 20.1, 23], "nUnUo", 3),  # and here too, where the screen lights up before each unlock
        ([0, 0.1, 3, 3.1, 5], "nUnUo", 2),
        ([0, 0.01, 0.02, 9], "UUno", 9),  # one unlock logged twice, and before the screen lit
    ],
)
def test_a_second_unlock_proves_a_lost_lock(minutes, states, expected):
    display = rows(
        minutes, state=["off" if s == "o" else "on" for s in states], unlocked=[s == "U" for s in states]
    )
    assert values("screen_minutes", display=display) == pytest.approx((expected,))


def test_overlapping_uses_share_their_time():
    # A chat interrupts a film, and a game begins before the film's end.
    uses = rows([0, 10, 30], app=["film", "chat", "game"], duration=[2400.0, 300.0, 1200.0])
    found = mdf.compute_features(uses, sensors="apps", timezone="UTC", apps="film,chat,game")
    names = ("minutes", "app_film_minutes", "app_chat_minutes", "app_game_minutes", "uses", "use_max")
    assert found.select(f"apps_{name}" for name in names).row(0) == (50, 25, 5, 20, 3, 40)


def test_a_use_that_was_exported_twice_counts_once():
    uses = rows([0, 0, 0.005, 10], app="chat", duration=[100.0, 600.0, 599.0, 60.0])
    assert values("apps_uses,apps_minutes", app_events=uses) == (2, 11)


def test_uses_have_no_length_where_the_screen_log_fails():
    display = rows([0, 50, 52], state=["on", "on", "off"], unlocked=[True, True, False])
    uses = rows([0, 4, 51, *range(60, 6000, 60)], app="chat")
    assert values("apps_minutes", app_events=uses, display=display) == (4 + 1,)
    assert values("apps_uses,apps_minutes", row=2, app_events=uses, display=display) == (24, None)


def test_polled_apps_get_no_length_from_the_screen():
    uses = rows([5, 10], app="chat")
    display = rows([0, 20], state=["on", "off"])
    assert values("apps_minutes", app_events=uses, running_apps=uses, display=display) == (None,)


def test_a_connection_is_no_scan():
    scans = rows(range(0, 60, 10), bssid="a", rssi=-50)
    links = rows([minute + 0.1 for minute in (0, 10, 20, 120)], bssid="b", connected=True)
    frames = {"wifi_scans": pl.concat([scans, links], how="diagonal")}
    names = "wifi_scans,wifi_devices,wifi_connected_minutes"
    assert values(names, "1h", 0, **frames) == pytest.approx((6, 1, 30))
    assert values(names, "1h", 2, **frames) == pytest.approx((None, None, 10))


def test_a_window_sees_the_state_that_was_logged_long_before_it():
    evening = [(-minute, 1 - level / 100) for level, minute in enumerate((600, 602, 607, 609, 620))]
    battery = rows([minute for minute, _ in evening], level=[level for _, level in evening], plugged=True)
    later = rows([5], level=0.2, plugged=False)
    for known in (battery, pl.concat([battery, later])):
        found = mdf.join_features({"battery": known}, rows([0]), "1h", timezone="UTC")
        assert found.select("battery_charge_minutes", "battery_level_mean").row(0) == (60, 1)


@pytest.mark.parametrize("way", ["frames", "import", "aware"])
def test_a_real_month_of_aware_logs(data, tmp_path, way):
    """The reference carries each row's state forward to the next row."""
    raw = {name: pl.read_csv(data / f"koota/Aware{name}_1month.csv.gz") for name in ("Battery", "Screen")}
    time, status = (pl.col("time") * 1000).round().cast(pl.Int64), pl.col("screen_status")
    frames = {
        "display": raw["Screen"].select(
            time, state=status.replace_strict({0: "off", 1: "on", 2: "off", 3: "on"}), unlocked=status == 3
        ),
        "battery": raw["Battery"].select(
            time, level=pl.col("battery_level") / 100, plugged=pl.col("battery_status").is_in([2, 5])
        ),
    }
    found = []
    for table, name in (("display", "Screen"), ("battery", "Battery")):
        source = tmp_path / "study"
        if way == "frames":
            source = {"display": frames["display"], table: frames[table]}
        elif way == "import":
            mdf.import_table(table, frames[table], source, participant="ann")
        else:
            raw[name].with_columns(device=pl.lit("phone")).write_csv(tmp_path / f"{name}.csv")
            mdf.ingest(tmp_path / f"{name}.csv", source, format="aware")
        found.append(mdf.compute_features(source, "all", timezone="Europe/Helsinki"))
    assert found[1].select(POWER.split(",")[1:]).row(0) == pytest.approx((23_763, 84, 4.47), rel=0.05)
    assert found[0]["screen_minutes"].item() == found[1]["screen_minutes"].item() > 2000


def context(minutes, names, frames, **options):
    found = context_at(frames, rows(minutes), timezone="UTC", **options)
    return found[names].to_list()


def test_the_context_holds_a_state_once_earlier_rows_show_the_style():
    frames = {"battery": charged_overnight()}
    assert context([300, 600], "plugged", frames) == [True, False]
    assert context([300], "plugged", frames, tolerances={"battery": timedelta(hours=1)}) == [None]
    table = mdf.context_table(frames, timezone="UTC")
    assert table["plugged"].to_list()[:660] == [True] * 420 + [False] * 240
    # The first row cannot show a style, whatever comes later.
    frames = {"battery": pl.concat([rows([-100], level=0.97, plugged=True), charged_overnight()])}
    assert context([-50], "plugged", frames) == [None]
    assert context([-50], "plugged", frames, logging={"battery": "change"}) == [True]


def test_the_context_forgets_states_once_the_phone_has_been_off():
    frames = {"battery": charged_overnight(), "display": rows([10], state="on")}
    assert context([300], "display_state", frames | {"cells": timers(range(60))["cells"]}) == ["on"]
    frames |= timers([*range(60), *range(200, 400)])
    assert context([100, 150, 300], "display_state", frames) == ["on", None, None]
    assert context([100, 150, 300], "plugged", frames) == [True, None, None]


def test_the_context_holds_through_a_regular_pause():
    minutes = [20 * cycle + minute for cycle in range(4) for minute in range(5)]
    found = context([15, 55, 79, 100], "light", {"environment": rows(minutes, light_mean=7.0)})
    assert found == [None, 7, 7, None]


def test_the_context_takes_the_link_and_the_scan_apart():
    scan, link = rows([0, 0], bssid=["a", "b"], rssi=-50), rows([1], bssid="a", connected=True)
    frames = {"wifi_scans": pl.concat([scan, link, rows([2], bssid="a", rssi=-60)], how="diagonal")}
    assert context([1, 3], "wifi_count", frames) == [2, 1]
    assert context([1, 3], "wifi_connected", frames) == [True, True]


def test_a_style_is_reported_and_can_be_overridden():
    battery = charged_overnight()
    found = logging_styles({"battery": battery, **timers(range(9))}, timezone="UTC")
    assert found.select("sensor", "style").rows() == [
        *(("battery", "change"), ("cells", "timer"), ("environment", "timer"))
    ]
    as_timer = mdf.compute_features(battery, sensors="battery", timezone="UTC", logging="timer")
    assert as_timer["battery_charge_minutes"].item() < 20
    with pytest.raises(MdfError, match="timer or bursts or change, not movement"):
        mdf.compute_features({"battery": battery}, timezone="UTC", logging={"battery": "movement"})


def test_each_phone_has_its_own_style():
    timer = rows([*range(700, 760), *range(1000, 1060)], level=1.0, plugged=True, device="new")
    battery = pl.concat([charged_overnight().with_columns(device=pl.lit("old")), timer])
    found = logging_styles({"battery": battery}, timezone="UTC")
    assert found.select("device", "style").rows() == [("new", "timer"), ("old", "change")]
    assert values("battery_charge_minutes,battery_discharge_minutes", battery=battery) == (420 + 120, 241)


def test_frames_match_addresses_in_any_spelling():
    scans = rows([0, 0, 4], bssid=["A4:0B:05:7C:00:1E", "a4-0b-05-7c-00-1e", "a4:b:5:7c:0:1e"])
    assert values("wifi_devices,wifi_sightings", wifi_scans=scans) == (1, 2)
    assert context([1], "wifi_count", {"wifi_scans": scans.cast({"time": pl.Datetime("ms", "UTC")})}) == [1]


def test_a_frame_of_milliseconds_is_refused():
    with pytest.raises(MdfError, match="must be in seconds"):
        values("apps_minutes", app_events=rows(range(6), app="chat", duration=30_000.0))


def test_a_setting_holds_for_days_while_the_phone_is_plainly_on():
    audio = rows([0, 50, 600, 6000], ringer_mode=["normal", "vibrate", "silent", "normal"])
    display = rows(range(0, 6000, 300), state=["on", "off"] * 10)
    assert values("audio_silent_minutes", row=2, audio=audio, display=display) == (1440,)
    assert values("audio_silent_minutes", row=2, audio=audio) == (None,)


def test_a_log_on_change_that_stops_gives_nulls():
    minutes = [10 * turn + turn % 3 * 3 for turn in range(200)]
    activity = rows(minutes, walking=[100, 0] * 100, still=[0, 100] * 100)
    display = rows(range(0, 6000, 300), state=["on", "off"] * 10)
    assert values("activity_still_minutes", row=2, activity=activity, display=display) == (None,)


def test_an_import_reports_its_style_and_stores_an_override(tmp_path):
    summary = mdf.import_table("battery", charged_overnight(), tmp_path / "inferred")
    assert "logged on change (1 phone)" in str(summary)
    mdf.import_table("battery", charged_overnight(), tmp_path / "named", logging="timer")
    for study, style, is_inferred in (("inferred", "change", True), ("named", "timer", False)):
        assert logging_styles(tmp_path / study).select("style", "inferred").rows() == [(style, is_inferred)]
        found = mdf.compute_features(tmp_path / study, timezone="UTC")["battery_charge_minutes"].item()
        assert (found == 420) == is_inferred
        plugged = context_at(tmp_path / study, rows([300]), timezone="UTC")["plugged"].item()
        assert plugged is (True if is_inferred else None)


def test_imports_refuse_milliseconds_and_set_status_rows_aside(tmp_path):
    with pytest.raises(MdfError, match="must be in seconds"):
        mdf.import_table("app_events", rows(range(6), app="chat", duration=30_000.0), tmp_path / "study")
    scans = rows([0, 1], address=["disabled", "watch"])
    assert mdf.import_table("bluetooth_scans", scans, tmp_path / "study").kept == 1
    with pytest.warns(UserWarning, match="a radio's status"):
        assert values("bluetooth_scans,bluetooth_devices", bluetooth_scans=scans) == (1, 1)


def test_models_know_the_place_through_a_silence_on_movement(make_study):
    """Four days of trips at 08:00 and 17:00, with no fix in between."""
    trips = [
        (day * 1440 + start + m, m if start == 480 else 20 - m)
        for day in range(4)
        for start in (480, 1020)
        for m in range(21)
    ]
    minutes, steps = zip(*trips, strict=True)
    study = make_study(location=rows(minutes, latitude=[45 + step / 400 for step in steps], longitude=9.0))
    moments = rows([600, 3 * 1440 + 120, 3 * 1440 + 720]).cast({"time": pl.Datetime("ms", "UTC")})
    first, night, noon = situations(study, study.clock(), moments, ["place"])["place"]
    assert first is None  # nothing had shown the style yet
    assert None not in (night, noon) and night != noon
    senses = ContextEncoder.fit(study, None)
    away = senses.at(study, moments).vector[:, senses.names.index("at_work")]
    assert away.tolist() == pytest.approx([0, 0, math.log(2)], abs=1e-3)
