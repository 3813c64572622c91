from datetime import UTC, datetime

import polars as pl
import pytest

import mdf
from mdf.study.writing.transaction import writing

ROME, NEW_YORK = (41.9, 12.5), (40.75, -73.98)


@pytest.fixture
def journey(world_at):
    return pl.concat([world_at(ROME).days(range(3)), world_at(NEW_YORK).days([4, 5])])


def hours(study, *days, participant="ann"):
    noons = [datetime(2018, 1, 8 + day, 12, tzinfo=UTC) for day in days]
    return study.clock().local(pl.DataFrame({"participant": participant, "time": noons})).dt.hour().to_list()


def test_local_time_follows_the_traveller_with_nothing_run_first(journey, tmp_path):
    mdf.import_table("location", journey, tmp_path / "study")
    study = mdf.open(tmp_path / "study")
    assert "timezones" not in study.tables
    assert hours(study, 0, 2, 4, 5) == [13, 13, 7, 7]
    assert study.table("timezones").collect()["zone"].to_list() == ["Europe/Rome", "America/New_York"]


def test_a_given_zone_replaces_the_inferred(journey, make_study):
    study = make_study(None, location=journey)
    assert hours(study, 5) == [7]
    with writing(study) as writer:
        writer.set_timezone("Asia/Tokyo")
    assert hours(study, 0, 5) == [21, 21]


def test_imported_zones_are_not_inferred_over(journey, make_study):
    zones = {"participant": ["ann"], "start": [journey["time"][0]], "zone": ["Asia/Tokyo"]}
    assert hours(make_study(None, location=journey, timezones=zones), 0, 5) == [21, 21]


def test_a_stray_fix_abroad_changes_nothing(world_at, make_study):
    fixes = pl.concat([world_at(ROME).days([0, 2]), world_at(NEW_YORK).fixes(([2000], 0))])
    assert hours(make_study(None, location=fixes), 1, 2) == [13, 13]


def test_whoever_has_no_zone_and_no_fixes_is_named(journey, make_study):
    with pytest.raises(mdf.MdfError, match="no time zone for 'bob'"):
        hours(make_study(None, location=journey), 0, participant="bob")


@pytest.mark.parametrize(("day", "length"), [("2018-03-25", 23), ("2018-10-28", 25)])
def test_a_change_of_clock_loses_no_fix(world_at, make_study, day, length):
    rome = world_at(ROME, datetime.fromisoformat(day).replace(tzinfo=UTC))
    fixes = rome.fixes((range(-2880, 2880, 5), 0))
    study = make_study(None, location=fixes)
    mdf.find_places(study)
    assert (study.clock().local(fixes).dt.date().cast(pl.String) == day).sum() == length * 12
    assert rome.spans(study.table("stays"), "fixes") == [(-2880, 2875, 1152)]
    assert rome.spans(study.table("labels"), "label") == [(-2880, 2877.5, "home")]
