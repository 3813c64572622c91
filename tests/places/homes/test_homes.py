from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import mdf


@pytest.fixture
def homes(make_study):
    def find(*fixes, timezone="UTC", **options):
        study = make_study(timezone, location=pl.concat(fixes))
        mdf.find_places(study, **options)
        rows = study.table("homes").collect()
        return rows.filter(kind="home"), rows.filter(kind="work")

    return find


@pytest.mark.parametrize("method", ["nights", "paper"])
@pytest.mark.parametrize("timezone", ["Asia/Tokyo", None])
def test_home_is_not_the_office_at_utc_plus_nine(world_at, homes, timezone, method):
    tokyo = world_at((35.68, 139.76), datetime(2018, 1, 8, tzinfo=ZoneInfo("Asia/Tokyo")))
    home, work = homes(tokyo.days(range(4)), timezone=timezone, home_method=method)
    assert (tokyo.north(home), tokyo.north(work)) == ([0], [3000])
    assert (home["place"].item(), work["place"].item()) == (0, 1)
    assert work["confidence"].item() == 4 / 5


def test_a_move_in_week_four_gives_a_home_per_period(world, homes):
    home, work = homes(world.days(range(23)), world.days(range(23, 35), home=-8000))
    assert (world.north(home), world.north(work)) == ([0, -8000], [3000])
    assert home["end"][0] == home["start"][1] == world.at(23 * 1440 - 5)


def test_the_papers_method_misses_the_move(world, homes):
    home, _ = homes(world.days(range(9)), world.days(range(9, 17), home=-8000), home_method="paper")
    assert (world.north(home), home["confidence"].item()) == ([0], 9 / 17)


@pytest.mark.parametrize("away", [range(10, 25), range(29, 35)])
def test_a_holiday_is_no_move(world, homes, away):
    usual = [day for day in range(35) if day not in away]
    home, _ = homes(world.days(usual), world.days(away, home=90_000, work=90_000))
    assert (world.north(home), home["confidence"].item()) == ([0], len(usual) / 36)


def test_nights_at_two_places_in_turn_are_no_move(world, homes):
    own = [0, 1, 10, 13, 14, 15, *range(26, 34)]
    friend = [day for day in range(34) if day not in own]
    home, _ = homes(world.days(own, work=0), world.days(friend, home=900, work=0))
    assert world.north(home) == [0]


def test_thin_data_gives_a_reason(world, homes):
    by_day = world.days(range(7)).filter(pl.col("time").dt.hour().is_between(8, 21))
    roaming = pl.concat([world.days([day], home=1000 * day + 5000) for day in range(8)])
    cases = {"no stays on nights": by_day, "stays on fewer than 3 nights": world.fixes((range(0, 600, 5), 0))}
    for reason, fixes in (cases | {"no place holds enough nights": roaming}).items():
        home, work = homes(fixes)
        assert home.select("latitude", "place", "reason").rows() == [(None, None, reason)]
        assert work["reason"].item() == "no home to tell it from"


def test_whoever_never_goes_out_has_no_work(world, homes):
    home, work = homes(world.days(range(5), work=0))
    assert (world.north(home), world.north(work)) == ([0], [None])
    assert work["reason"].item() == "no place away from home holds enough weekdays"


def test_the_researchers_file_overrides_a_period(world, make_study, tmp_path):
    study, file = make_study(location=world.days(range(6))), tmp_path / "homes.csv"
    latitude, longitude = world.degrees(3000)
    file.write_text(
        f"Participant,Kind,Lat,Lon,Start,End\nann,Home,{latitude},{longitude},2018-01-10,2018-01-11\n"
        f"ann,school,{latitude},{longitude},,\n"
    )
    mdf.find_places(study, homes=file)
    home = study.table("homes").filter(kind="home")
    assert world.spans(home, "place", "inferred") == [
        (0, 2880, 0, True),
        (2880, 5760, 1, False),
        (5760, 8635, 0, True),
    ]
    assert [world.label(study, hour * 60) for hour in (2, 12, 50, 60)] == [
        "home",
        "school",
        "free_time",
        "home",
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("anne,home,43,10", "line 2.*Did you mean 'ann'"),
        ("ann,gym,43,10", "no kind 'gym'"),
        ("ann,home,43,10\nann,home,44,10", "line 2: its period overlaps"),
        ("ann,home,43,", "half a position"),
    ],
)
def test_a_bad_file_of_homes_changes_nothing(world, make_study, tmp_path, lines, message):
    study = make_study(location=world.days([0]))
    (tmp_path / "homes.csv").write_text(f"participant,kind,latitude,longitude\n{lines}\n")
    with pytest.raises(mdf.MdfError, match=message):
        mdf.find_places(study, homes=tmp_path / "homes.csv")
    assert study.tables == ["location"]
