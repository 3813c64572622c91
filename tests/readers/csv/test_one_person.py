from datetime import UTC, datetime, timedelta

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pytest

import mdf
from mdf.features.coverage import coverage
from mdf.places import clean_fixes, find_stays

START = datetime(2024, 3, 4, tzinfo=UTC)
SAMPLES = 60  # five hours


def samples(first_minute=0, person=0):
    times = [START + timedelta(minutes=first_minute + 5 * n) for n in range(SAMPLES)]
    return pl.DataFrame({"time": times, "latitude": 45 + person / 100, "longitude": 9.0})


def people(column, codes, minutes_apart):
    each = (
        samples(n * minutes_apart, n).with_columns(pl.lit(code).alias(column)) for n, code in enumerate(codes)
    )
    return pl.concat(each)


def as_battery(fixes):
    return fixes.drop("latitude", "longitude").with_columns(level=0.5)


TAKERS = {
    "stays": find_stays,
    "stays of pandas": lambda fixes: find_stays(fixes.to_pandas()),
    "stays of text": lambda fixes: find_stays(fixes.with_columns(pl.col("time").dt.to_string("%+"))),
    "fixes": clean_fixes,
    "features": lambda fixes: mdf.compute_features({"battery": as_battery(fixes)}, timezone="UTC"),
    "coverage": lambda fixes: coverage({"battery": as_battery(fixes)}, timezone="UTC"),
    "context": lambda fixes: mdf.context_table({"battery": as_battery(fixes)}, timezone="UTC"),
    "now": lambda fixes: mdf.context_now({"battery": as_battery(fixes)}, START, timezone="UTC"),
}


@pytest.mark.parametrize("take", TAKERS.values(), ids=TAKERS)
@pytest.mark.parametrize("minutes_apart", [0, 1, 5 * SAMPLES], ids=["at once", "staggered", "in turn"])
@pytest.mark.parametrize(
    ("column", "codes"),
    [("pupil", [1, 2, 3, 4, 5]), ("Versuchsperson", ["a", "b"]), ("k", [1.0, 2.0]), ("name", ["Al", "Bo"])],
)
def test_people_under_any_column_are_refused(take, minutes_apart, column, codes):
    fixes = people(column, codes, minutes_apart)
    for order in (fixes, fixes.sort("time")):
        with pytest.raises(mdf.MdfError, match=f"If '{column}' tells people apart"):
            take(order)


@pytest.mark.parametrize("take", TAKERS.values(), ids=TAKERS)
def test_phones_that_log_side_by_side_need_an_owner(take):
    with pytest.raises(mdf.MdfError, match="several phones"):
        take(people("device", ["a", "b"], 1))


def test_a_phone_that_follows_another_replaces_it():
    assert find_stays(people("device", ["a", "b"], 5 * SAMPLES))["fixes"].to_list() == [SAMPLES, SAMPLES]


def test_a_pandas_index_may_name_the_people():
    each = {code: samples(0, n).to_pandas() for n, code in enumerate("ab")}
    with pytest.raises(mdf.MdfError, match="tells people apart"):
        find_stays(pd.concat(each))
    assert find_stays(pd.concat(each, names=["participant"]))["participant"].to_list() == ["a", "b"]


def test_a_geodataframe_is_read_without_its_geometry():
    fixes = samples().to_pandas()
    points = geopandas.points_from_xy(fixes["longitude"], fixes["latitude"])
    assert find_stays(geopandas.GeoDataFrame(fixes, geometry=points))["fixes"].to_list() == [SAMPLES]


OWN_COLUMNS = {
    "user": ["ann"] * SAMPLES,
    "id": np.arange(SAMPLES),
    "provider": ["gps", "network"] * (SAMPLES // 2),
    "tripId": np.arange(SAMPLES) // 20,
    "humeur": np.arange(SAMPLES) // 10 % 2,
    "noise": np.arange(SAMPLES) % 3 + 0.5,
    "flag": np.arange(SAMPLES) % 2 == 0,
}


@pytest.mark.parametrize("column", OWN_COLUMNS)
def test_one_persons_other_columns_are_passed_over(column):
    fixes = samples().with_columns(pl.Series(column, OWN_COLUMNS[column]))
    assert find_stays(fixes)["fixes"].to_list() == [SAMPLES]
    assert TAKERS["features"](fixes)["battery_level_mean"].to_list() == [0.5]


@pytest.mark.parametrize(
    "take",
    [
        lambda readings, rows: mdf.join_features(readings, rows, timezone="UTC"),
        lambda readings, rows: mdf.context_at(readings, rows, timezone="UTC"),
    ],
)
def test_several_peoples_answers_do_not_get_one_persons_readings(take):
    readings, answers = {"battery": as_battery(samples())}, samples().select("time")
    assert take(readings, answers.with_columns(stress=np.arange(SAMPLES) % 5)).height == SAMPLES
    for rows in (
        people("pupil", [1, 2], 1),
        people("pupil", [1, 2], 0).sort("time"),
        people("tag", ["P1", "P2"], 5 * SAMPLES),
        answers.head(2).with_columns(student=pl.Series([7, 8])),
    ):
        with pytest.raises(mdf.MdfError, match="tells people apart"):
            take(readings, rows.drop("latitude", strict=False))
