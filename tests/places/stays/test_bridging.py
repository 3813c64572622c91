import polars as pl
import pytest

import mdf

BEFORE, AFTER = range(0, 65, 5), range(300, 365, 5)
SPLIT, WHOLE = [(0, 60, 0), (300, 360, 0)], [(0, 360, 240 * 60)]


@pytest.fixture
def stays(world, make_study):
    def find(fixes, **tables):
        frames = {
            table: pl.DataFrame(
                [
                    {"participant": "ann", "time": world.at(m), **row}
                    for minutes, row in spells
                    for m in minutes
                ]
            )
            for table, spells in tables.items()
        }
        study = make_study(location=world.fixes(*fixes), **frames)
        mdf.find_places(study)
        return world.spans(study.table("stays"), "bridged")

    return find


@pytest.mark.parametrize(
    ("table", "row"),
    [("wifi_scans", {"bssid": "a"}), ("bluetooth_scans", {"address": "a"}), ("activity", {"still": 100})],
)
def test_each_sensor_bridges_a_gap(stays, table, row):
    assert stays([(BEFORE, 0), (AFTER, 0)], **{table: [(range(0, 360, 4), row)]}) == WHOLE


def test_empty_scans_show_nothing(stays):
    assert stays([(BEFORE, 0), (AFTER, 0)], wifi_scans=[(range(0, 360, 4), {"bssid": None})]) == SPLIT


def test_an_outing_in_the_gap_ends_the_stay_when_its_wifi_is_lost(stays):
    own = [*range(0, 121, 4), *range(240, 360, 4)]
    scans = [(own, {"bssid": "a"}), (range(124, 240, 4), {"bssid": "b"})]
    assert stays([(BEFORE, 0), (AFTER, 0)], wifi_scans=scans) == [(0, 120, 3600), (240, 360, 3600)]


def test_a_watch_that_comes_along_bridges_nothing(stays):
    fixes = [(BEFORE, 0), (AFTER, 0), (range(380, 445, 5), 4000)]
    found = stays(fixes, bluetooth_scans=[(range(0, 445, 2), {"address": "watch"})])
    assert [bridged for _, _, bridged in found] == [0, 0, 0]


def test_walking_breaks_stillness(stays):
    activity = [
        ([*range(101), *range(200, 360)], {"still": 100, "on_foot": 0}),
        (range(101, 200), {"still": 0, "on_foot": 90}),
    ]
    assert stays([(BEFORE, 0), (AFTER, 0)], activity=activity) == [(0, 100, 2400), (200, 360, 6000)]


def test_stillness_on_a_train_is_not_believed(stays):
    assert stays([(BEFORE, 0), (AFTER, 200_000)], activity=[(range(360), {"still": 100})]) == SPLIT


@pytest.mark.parametrize("others", [[], ["bob"]])
def test_a_scan_after_the_last_fix_has_no_place_whoever_comes_next(world, make_study, others):
    fixes = [world.fixes((BEFORE, 0), (AFTER, 0), participant=name) for name in ["ann", *others]]
    times = [world.at(minute) for minute in [*range(70, 291, 4), 364]]
    scans = pl.DataFrame({"participant": "ann", "time": times, "bssid": "next door"})
    study = make_study(location=pl.concat(fixes), wifi_scans=scans)
    mdf.find_places(study)
    assert world.spans(study.table("stays", ["ann"]), "bridged") == SPLIT
