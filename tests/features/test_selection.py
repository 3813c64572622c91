from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mdf
from mdf.features.declaration import feature

TIMES = [datetime(2024, 3, 4, tzinfo=UTC) + timedelta(hours=n) for n in range(24)]
BATTERY = {"battery": pl.DataFrame({"time": TIMES, "level": 0.5})}
pytestmark = pytest.mark.filterwarnings("ignore:These data have no use")


def uses(app):
    return {"app_events": pl.DataFrame({"time": TIMES, "app": app})}


def features(frames, **options):
    return mdf.compute_features(frames, timezone="UTC", **options)


@pytest.mark.parametrize("apps", [(), "com.whatsapp"])
def test_the_columns_of_training_data_can_be_asked_for_again(apps):
    trained = features(uses("com.whatsapp") | BATTERY, sensors="battery,apps", apps="com.whatsapp")
    new = features(uses("com.spotify.music"), only=trained.columns, apps=apps)
    assert new.schema == trained.schema
    assert new.select(
        "apps_uses", "apps_category_communication_uses", "apps_app_com_whatsapp_uses", "battery_level_mean"
    ).rows() == [(24, 0, 0, None)]


def test_a_joined_tables_columns_can_be_asked_for_again():
    answers = pl.DataFrame({"time": TIMES[-1:]})
    trained = mdf.join_features(uses("com.whatsapp"), answers, timezone="UTC")
    new = mdf.join_features(uses("com.spotify.music"), answers, timezone="UTC", only=trained.columns)
    assert new.schema == trained.schema


def test_an_apps_column_names_the_app():
    found = features(uses("com.whatsapp"), only="apps_app_com_whatsapp_uses")
    assert found.select("^apps_.*uses$").rows() == [(24,)]


def test_time_at_a_kind_of_place_is_unknown_without_pois():
    fixes = pl.DataFrame({"time": TIMES, "latitude": 45.0, "longitude": 9.0})
    found = features({"location": fixes}, only="location_poi_cafe_minutes")
    assert found["location_poi_cafe_minutes"].to_list() == [None]


def test_a_misspelt_category_is_pointed_out():
    with pytest.warns(UserWarning, match="no use of the category.*Did you mean 'communication'"):
        features(uses("com.whatsapp"), only="apps_category_comunication_uses")


@feature("battery")
def samples():
    return pl.len()


@feature("battery")
def lowest():
    return pl.min("level")


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("samples", {"samples": 24}),
        ("low*,battery_level_mean", {"battery_level_mean": 0.5, "lowest": 0.5}),
        ("battery_level_mean", {"battery_level_mean": 0.5, "samples": 24, "lowest": 0.5}),
    ],
)
def test_only_finds_ones_own_features(only, expected):
    found = features(BATTERY, only=only, custom=[samples, lowest])
    assert found.drop("^.*(coverage|valid_hours)$")[:, 5:].to_dicts() == [expected]
