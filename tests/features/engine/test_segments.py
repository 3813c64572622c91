from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import mdf
from mdf.features.compute import feature_batches
from mdf.features.coverage import coverage
from mdf.features.pieces import write_pieces

WEDNESDAY = datetime(2024, 1, 3, tzinfo=UTC)


def battery(minutes, start=WEDNESDAY):
    times = [start + timedelta(minutes=minute) for minute in minutes]
    return pl.DataFrame({"participant": "ann", "time": times, "level": 0.5, "plugged": False})


@pytest.mark.parametrize(
    ("segment", "hours"),
    [
        ("day", [24] * 7),
        ("Week", [120, 48]),
        ("weekdays", [72, 48]),
        ("weekends", [48]),
        ("3d", [72, 72, 24]),
        ("last3d", [24, 48, 72, 72, 72, 72, 72]),
        ("10h", [10, 10, 4] * 7),
        ("30m", [0.5] * 336),
        ("morning", [6] * 7),
        ("sleep=22:00-06:00", [6, *[8] * 6, 2]),
        ("all", [168]),
    ],
)
def test_each_kind_of_segment(segment, hours):
    found = mdf.compute_features(battery(range(0, 7 * 1440, 10)), segment, sensors="battery", timezone="UTC")
    assert (found["battery_discharge_minutes"] / 60).to_list() == pytest.approx(hours)


def test_per_label(make_study):
    starts = [WEDNESDAY + timedelta(hours=hour) for hour in (0, 1, 8, 20)]
    labels = {"participant": "ann", "start": starts, "end": [at + timedelta(hours=2) for at in starts]}
    study = make_study(
        battery=battery(range(1440)), labels=labels | {"label": ["home", "home", "school", "home"]}
    )
    found = mdf.compute_features(study, "label", sensors="battery")
    assert found.select("segment", "battery_discharge_minutes", "battery_coverage").rows() == [
        ("home", 300, 1),
        ("school", 120, 1),
    ]


def test_local_time_follows_a_traveller(make_study):
    zones = {
        "start": [WEDNESDAY, WEDNESDAY + timedelta(hours=36)],
        "zone": ["Europe/Rome", "America/New_York"],
    }
    study = make_study(battery=battery(range(-60, 77 * 60, 10)), timezones={"participant": "ann"} | zones)
    found = mdf.compute_features(study, sensors="battery")
    assert (found["battery_discharge_minutes"] / 60).to_list() == pytest.approx([24, 30, 24])


def test_a_possible_but_stray_date_adds_one_row():
    rows = pl.concat([battery([0], datetime(2010, 1, 1, tzinfo=UTC)), battery([0, 3 * 1440])])
    found = mdf.compute_features(rows, sensors="battery", timezone="UTC")
    assert found["date"].to_list() == [date(2010, 1, 1), *(date(2024, 1, day) for day in (3, 4, 5, 6))]
    assert found["battery_level_mean"].to_list() == [0.5, 0.5, None, None, 0.5]


def test_coverage_is_against_the_observed_period(make_study):
    # Every 10 minutes for 6 hours, with one sample lost; then 20 minutes of a later hour.
    minutes = [minute for minute in range(0, 360, 10) if minute != 100] + [600, 610]
    found = coverage(make_study(battery=battery(minutes)))
    assert found.select("sensor", "coverage", "valid_hours").rows() == [
        (sensor, pytest.approx(380 / 1440), 6 / 24) for sensor in ("battery", "phone")
    ]


def test_a_count_is_zero_only_while_the_phone_senses():
    calls = battery([10]).select("participant", "time", incoming=True)
    frames = {"battery": battery([*range(120), *range(180, 190)]), "calls": calls}
    found = mdf.compute_features(frames, "1h", timezone="UTC")
    assert found["calls_count"][:5].to_list() == [1, 0, None, 0, None]
    strict = mdf.compute_features(frames, "1h", timezone="UTC", min_coverage=0.5)
    assert strict["calls_count"][:5].to_list() == [1, 0, None, None, None]


def test_the_last_samples_period_makes_no_day_of_its_own():
    found = mdf.compute_features(battery(range(5, 1440, 10)), sensors="battery", timezone="UTC")
    assert found.height == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"segment": "fortnight"}, "no segment 'fortnight'"),
        ({"segment": "0m"}, "out of range"),
        ({"segment": "30s"}, "not a length"),
        ({"segment": "500ms"}, "not a length"),
        ({"segment": "36h"}, "whole number of days"),
        ({"segment": "n=25:00-06:00"}, "past 24:00"),
        ({"segment": "a=day,a=week"}, "same name"),
        ({"segment": "label"}, "mdf.find_places"),
        ({"sensors": "batery"}, "Did you mean 'battery'"),
        ({"sensors": None}, "which sensor"),
        ({"sensors": "screen"}, "display|state"),
        ({"participants": "bob"}, "no participant 'bob'"),
        ({"only": "battery_levl_mean"}, "Did you mean 'battery_level_mean'"),
        ({"min_coverage": 50}, "from 0 to 1"),
        ({"apps": "com.whatsapp"}, "need the sensor 'apps'"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(mdf.MdfError, match=message):
        mdf.compute_features(battery([0]), **{"sensors": "battery", "timezone": "UTC"} | arguments)


def test_too_large_a_result_is_refused(monkeypatch):
    monkeypatch.setattr("mdf.features.engine.batches.MAX_CELLS", 1000)
    with pytest.raises(mdf.MdfError, match="longer segments"):
        mdf.compute_features(battery([0]), "1m", sensors="battery", timezone="UTC")


def test_a_result_too_large_to_hold_is_written_in_pieces(monkeypatch, tmp_path):
    rows = pl.concat(battery(range(60)).with_columns(participant=pl.lit(name)) for name in "abc")
    options = {"segment": "1h", "sensors": "battery", "timezone": "UTC"}
    whole = mdf.compute_features(rows, **options)
    monkeypatch.setattr("mdf.features.engine.batches.BATCH_ROWS", 60)
    monkeypatch.setattr("mdf.features.engine.batches.MAX_CELLS", 24 * whole.width)
    with pytest.raises(mdf.MdfError, match="longer segments"):
        mdf.compute_features(rows, **options)
    assert write_pieces(feature_batches(rows, **options), tmp_path / "hours.parquet")[0] == 3 * 24
    assert pl.read_parquet(tmp_path / "hours.parquet").equals(whole)


def test_a_study_has_rows_for_short_silences_and_none_for_long_ones(make_study):
    study = make_study(battery=battery([day * 1440 + 720 for day in (0, 20, 79, 140)]))
    dates = mdf.compute_features(study, sensors="battery")["date"]
    assert [(day - WEDNESDAY.date()).days for day in dates] == [*range(80), 140]


def test_two_frames_of_one_table_are_refused():
    screen = battery([0]).select("time", state=pl.lit("on"))
    with pytest.raises(mdf.MdfError, match="Two frames"):
        mdf.compute_features({"screen": screen, "display": screen}, timezone="UTC")


def test_participants_may_be_numbers():
    rows = battery([0]).with_columns(participant=7)
    found = mdf.compute_features(rows, sensors="battery", participants=[7], timezone="UTC")
    assert found["participant"].to_list() == [7]


@pytest.mark.parametrize("level", [float("inf"), 1.5, -0.25])
def test_one_bad_value_in_a_typed_frame_is_still_found(level):
    rows = battery(range(10))
    rows[4, "level"], rows[7, "time"] = level, datetime(1970, 1, 2, tzinfo=UTC)
    with pytest.warns(UserWarning, match="battery frame"):
        found = mdf.compute_features(rows, sensors="battery", timezone="UTC")
    assert found.select("battery_level_mean", "battery_level_std").rows() == [(0.5, 0)]
