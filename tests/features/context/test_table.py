from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mdf
from mdf._utils.errors import MdfError
from mdf.features import context
from mdf.features.context import COLUMNS, SENSORS, as_numbers, context_at, context_now, lookup
from mdf.features.context import minutes as minutes_module
from mdf.features.context.minutes import write_context_table
from mdf.places.model import PlaceModel

NOON = datetime(2018, 3, 24, 12, tzinfo=UTC)  # a Saturday
TABLES = sorted({sensor.table for sensor in SENSORS.values() if sensor.table})


def at(*minutes):
    return [NOON + timedelta(minutes=minute) for minute in minutes]


def rows(*minutes, who="ann", **columns):
    return pl.DataFrame({"participant": who, "time": at(*minutes), **columns})


def looked_up(frames, *minutes, **options):
    return context_at(frames, rows(*minutes), timezone="Europe/Rome", **options)


def test_a_value_is_the_latest_within_its_tolerance():
    battery = {"battery": rows(0, 10, level=[0.5, 0.25])}
    found = looked_up(battery, 25.01, -1, 0, 9.99, 10, 25)
    assert found["battery_level"].to_list() == [None, None, 0.5, 0.5, 0.25, 0.25]
    assert looked_up(battery, 0, 10, strictly_before=True)["battery_level"].to_list() == [None, 0.5]
    brief = looked_up(battery, 1, 2, tolerances={"battery": timedelta(minutes=1)})
    assert brief["battery_level"].to_list() == [0.5, None]


def test_a_reading_of_last_month_is_seen(make_study):
    new_year = datetime(2024, 1, 1, tzinfo=UTC)
    logged = [new_year + timedelta(minutes=minutes) for minutes in (-100_000, -5, 100_000)]
    study = make_study(battery={"participant": "ann", "time": logged, "level": [0.25, 0.5, 0.75]})
    moment = pl.DataFrame({"time": [new_year + timedelta(minutes=5)]})
    assert context_at(study, moment)["battery_level"].to_list() == [0.5]


def test_nobody_gets_the_readings_of_another():
    moments = rows(1, 1, 1, who=["bob", "eve", "ann"])
    battery = rows(0, 0, who=["ann", "bob"], level=[0.5, 0.25])
    found = context_at({"battery": battery}, moments, timezone="UTC")
    assert found["participant", "battery_level"].rows() == [("bob", 0.25), ("eve", None), ("ann", 0.5)]


def test_scans_tell_nothing_near_from_not_scanning():
    wifi = rows(0, 0, 4, bssid=["a", "b", None], rssi=[-70, -50, None], connected=[True, False, None])
    found = looked_up({"wifi_scans": wifi}, 1, 5, 60)["wifi_connected", "wifi_count", "wifi_rssi"]
    assert found.rows() == [(True, 2, -50), (False, 0, None), (None, None, None)]
    assert looked_up({"wifi_scans": wifi.drop("connected")}, 1)["wifi_connected"].item() is None


def test_two_phones_scans_are_not_added_up():
    scans = rows(0, 0, 0, address=["a", "b", "c"], device=["old", "old", "new"])
    assert looked_up({"bluetooth_scans": scans}, 0)["bluetooth_count"].item() == 2


def test_derived_values():
    frames = {
        "motion": rows(0, accelerometer_x_std=3.0, accelerometer_y_std=4.0, accelerometer_z_std=12.0),
        "calendar": rows(0, 1, busy=[True, None]),
        "location": rows(0, 1, latitude=43.0, longitude=10.0, speed=2.0, fix_time=at(-1, -120)),
        "weather": rows(0, 1, 2, 3, code=[800, 803, 741, 501]),
        "display": rows(-600, state=[2]),
    }
    found = looked_up(frames, 0, 1, 2, 3)
    assert found["shaking"][0] == 13
    assert found["calendar_busy"].to_list()[:2] == [True, False]
    assert found["speed"].to_list()[:2] == [2, None]
    assert found["weather"].to_list() == ["clear", "clouds", "fog", "rain"]
    assert found["display_state"][0] == "on"


def test_the_clock_is_local_across_a_change():
    found = looked_up({}, 30, 12 * 60 + 59, 13 * 60, 34 * 60)
    assert found["hour"].to_list() == pytest.approx([13.5, 1 + 59 / 60, 3, 0])
    assert found["part_of_day"].to_list() == ["afternoon", "night", "night", "night"]
    assert found["day_of_week", "weekend"].rows() == [(6, True), (7, True), (7, True), (1, False)]


def test_rows_are_the_sensing_minutes_with_their_labels(make_study):
    labels = {
        "participant": "ann",
        "start": at(-60, 1, 60.5),
        "end": at(3, 2, 600),
        "label": ["home", "party", "school"],
        "inferred": [True, None, True],
    }
    study = make_study(battery=rows(0, 1, 2.5, 60, level=0.5), labels=labels)
    table = mdf.context_table(study)
    assert table["time"].to_list() == at(0, 1, 2, 3, 4, 60, 61)
    assert table["label"].to_list() == ["home", "party", "home", None, None, None, "school"]
    assert mdf.context_table(study, labelled_only=True)["time"].to_list() == at(0, 1, 2, 61)


def test_a_reported_label_beats_a_later_inferred_one():
    labels = {"start": at(0, 1), "end": at(2, 3), "label": ["party", "home"], "inferred": [None, True]}
    frames = {"battery": rows(0, 1, 2, level=0.5), "labels": pl.DataFrame({"participant": "ann", **labels})}
    assert mdf.context_table(frames, timezone="UTC")["label"].to_list() == ["party", "party", "home", None]


def test_columns_follow_the_data_unless_sensors_are_named(make_study):
    study = make_study(battery=rows(0, level=0.5))
    assert {COLUMNS[name].sensor for name in mdf.context_table(study).columns[2:-1]} == {"time", "battery"}
    named = mdf.context_table(study, sensors=["light"])
    assert named.columns == ["participant", "time", "light", "label"]
    assert named["light"].to_list() == [None, None]
    empty = mdf.context_table(make_study(), sensors=SENSORS)
    assert empty.is_empty()
    assert all(empty.schema[name] == COLUMNS[name].dtype for name in empty.columns[2:-1])


def test_numbers_keep_unknown_apart_from_no():
    numbers = as_numbers(looked_up({"audio": rows(0, ringer_mode="vibrate")}, 0, 60, sensors=["audio"]))
    assert numbers["ringer_mode_silent", "ringer_mode_vibrate"].rows() == [(0, 1), (None, None)]


def test_pandas_and_dicts_with_wall_clock_times():
    pd = pytest.importorskip("pandas")
    readings = [{"time": "2018-03-24 13:00", "level": 0.5}]
    assert (
        context_now({"battery": readings, "audio": []}, at(1)[0], timezone="Europe/Rome")["battery_level"]
        == 0.5
    )
    moments = pd.DataFrame({"time": at(-1, 1)})
    found = context_at({"battery": pd.DataFrame(readings)}, moments, timezone="Europe/Rome")
    assert found["battery_level"].to_list() == [None, 0.5]


def test_own_names_numeric_ids_and_an_aware_index():
    pd = pytest.importorskip("pandas")
    index = pd.DatetimeIndex(["2018-03-24 13:00"] * 2, tz="Europe/Rome")
    data = {"battery": pd.DataFrame({"user": [10, 9], "charge": [0.5, 0.25]}, index)}
    columns = {"participant": "user", "level": "charge"}
    shown = ["participant", "hour", "battery_level"]

    table = mdf.context_table(data, columns=columns)
    assert table.filter(time=NOON).select(shown).rows() == [(9, 13, 0.25), (10, 13, 0.5)]
    assert set(mdf.context_table(data, columns=columns, participants=[10])["participant"]) == {10}
    moments = pd.DataFrame({"user": [10, 9]}, index)
    assert context_at(data, moments, columns=columns).select(shown).rows() == [(10, 13, 0.5), (9, 13, 0.25)]
    live = context_now({"battery": data["battery"].head(1)}, NOON, columns=columns)
    assert (live["hour"], live["battery_level"]) == (13, 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: looked_up({"batery": rows(0)}, 0), "Did you mean 'battery'"),
        (lambda: looked_up({}, 0, sensors=["wify"]), "Did you mean 'wifi'"),
        (lambda: looked_up({}, 0, sensors=["place"]), "PlaceModel"),
        (lambda: looked_up({}, 0, places=rows(0)), "takes a PlaceModel"),
        (lambda: looked_up({}, 0, sensors=3), "argument sensors"),
        (lambda: context_at(rows(0), rows(0)), "frames by table"),
        (lambda: looked_up({}, 0, tolerances={"wifi": 5}), "timedelta"),
        (lambda: context_at({}, pl.DataFrame({"time": ["2018-03-24 13:00"]})), "time zone"),
        (lambda: context_at({}, rows(0, 1, who=["ann", None]), timezone="UTC"), "no participant"),
        (lambda: mdf.context_table({}, participants=["ann"], timezone="UTC"), "no participant 'ann'"),
        (lambda: context_now({"battery": rows(0, 0, who=["a", "b"], level=1.0)}, timezone="UTC"), "2 partic"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(MdfError, match=message):
        call()


@pytest.fixture(scope="module")
def person(simulated):
    """One simulated participant's frames, a place model of their first days, and their context table."""
    study, code = simulated.study, simulated.study.participants[0]
    frames = {name: study.table(name, [code]).collect() for name in (*TABLES, "running_apps", "app_events")}
    cut = frames["battery"]["time"].min() + timedelta(days=4)
    places = PlaceModel.fit(study, cut, participants=[code], pois=simulated.raw.pois)
    return frames, places, cut, mdf.context_table(study, participants=[code], places=places)


def test_live_moments_agree_with_the_table(simulated, person):
    frames, places, cut, table = person
    later = table.filter(pl.col("time") > cut)
    assert later["place_type"].eq("home").any()
    for row in later.sample(8, seed=0).iter_rows(named=True):
        is_recent = pl.col("time").is_between(row["time"] - timedelta(days=1), row["time"])
        recent = {name: frame.filter(is_recent) for name, frame in frames.items()}
        live = context_now(recent, row["time"], timezone=simulated.raw.timezone, places=places)
        assert live == {name: row[name] for name in COLUMNS}


def test_later_data_and_the_order_of_rows_change_nothing(simulated, person):
    frames, places, cut, table = person
    known = pl.col("time") <= cut
    earlier = {
        name: pl.concat([frame.filter(known)] * (1 if name == "cells" else 2)).sample(
            fraction=1, shuffle=True, seed=0
        )
        for name, frame in frames.items()
    }
    again = mdf.context_table(earlier, places=places, timezone=simulated.raw.timezone)
    assert again.filter(known).height > 4000
    assert_frame_equal(again.filter(known), table.filter(known))


def test_batches_of_time_join_up(simulated, person, monkeypatch):
    _, places, _, table = person
    monkeypatch.setattr(lookup, "SPAN", "2d")
    monkeypatch.setattr(minutes_module, "BATCH_MINUTES", 2000)
    batches = list(
        context.context_batches(simulated.study, participants=table["participant"][0], places=places)
    )
    assert len(batches) > 3
    assert_frame_equal(pl.concat(batches), table)
    moments = table.sample(50, shuffle=True, seed=0)
    assert_frame_equal(context_at(simulated.study, moments, places=places), moments.drop("label"))


def test_only_place_columns_are_label_sources():
    assert {column.sensor for column in COLUMNS.values() if column.label_source} == {"place"}


def test_the_table_as_a_file(make_study, tmp_path):
    study = make_study("Europe/Rome", battery=rows(0, level=0.5))
    assert write_context_table(study, tmp_path / "minutes.csv", sensors=["battery"]) == 2
    assert (tmp_path / "minutes.csv").read_text().splitlines()[
        1
    ] == "ann,2018-03-24T13:00:00.000+01:00,0.5,,,"
    assert [path.name for path in tmp_path.iterdir()] == ["minutes.csv"]


def test_the_manual_lists_every_column_beside_its_sensor():
    lines = (Path(__file__).parents[3] / "docs" / "context-table.md").read_text("utf-8").splitlines()
    for name, column in COLUMNS.items():
        assert any(line.startswith(f"| `{column.sensor}` |") and f"`{name}`" in line for line in lines), name
