"""A window's history, which is read less far back for a table's times than for its values."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

import mdf
from mdf.features.engine.history import WindowHistory
from mdf.features.engine.sensing import SensorLogs
from mdf.inputs import open_input

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)
SUNDAY_NOON = MONDAY + timedelta(days=6, hours=12)


def fixes_of_two_phones():
    """The old phone logs only the way to work and back, to Friday. The new one is at home on Sunday."""
    rows = []
    for day in range(5):
        for hour, way in ((8, range(31)), (17, range(30, -1, -1))):
            sets_off = MONDAY + timedelta(days=day, hours=hour)
            rows += [("old", sets_off + timedelta(minutes=n), 45 + step / 500) for n, step in enumerate(way)]
    rows += [("new", SUNDAY_NOON - timedelta(minutes=minutes), 45.0) for minutes in range(120, 0, -5)]
    fixes = pl.DataFrame(rows, ["device", "time", "latitude"], orient="row")
    return {"location": fixes.with_columns(participant=pl.lit("ann"), longitude=9.0)}


def test_styles_are_found_for_the_phones_of_the_longer_read():
    whole = SensorLogs(open_input(fixes_of_two_phones()), ["ann"])
    high = np.array([int(SUNDAY_NOON.timestamp() * 1000)])
    history = WindowHistory(whole, high - 3_600_000, high)
    assert set(history.read("location", ())["device"]) == {"new"}
    assert history.styles("location") == {"0": {"old": "movement", "new": "timer"}}


def test_the_longer_read_shows_that_silent_nights_were_spent_at_home():
    one_phone = fixes_of_two_phones()["location"].drop("device")  # its last hours alone look like a timer's
    answers = pl.DataFrame({"participant": "ann", "time": [SUNDAY_NOON]})
    found = mdf.join_features(one_phone, answers, "1h", sensors="location")
    assert found["location_home_minutes"].to_list() == [55]  # up to the last fix
    on_a_timer = mdf.join_features(one_phone, answers, "1h", sensors="location", logging="timer")
    assert on_a_timer["location_home_minutes"].to_list() == [None]


def test_an_earlier_phone_keeps_its_own_style():
    answers = pl.DataFrame({"participant": "ann", "time": [SUNDAY_NOON, SUNDAY_NOON + timedelta(days=1)]})
    found = mdf.join_features(fixes_of_two_phones(), answers, "1h")
    assert found["location_home_minutes"].to_list() == [55, None]  # a day later, no phone is logging
