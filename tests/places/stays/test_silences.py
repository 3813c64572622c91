"""A silence is a stay in a log on movement, and an outage in any other."""

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.places import PlaceModel, find_stays

WORK = 6000  # m north of home, 20 minutes away


def trips(world, days, late=0, scatter=0, period=1, **columns):
    """To work at 08:00 and back at 17:00. The logger starts `late` metres along the way."""
    rng, spells = np.random.default_rng(0), []
    for day in days:
        for leaves, start, end in ((480, 0, WORK), (1020, WORK, 0)):
            east = rng.uniform(-scatter, scatter, 2)
            for minute in np.arange(20 * late / WORK, 20 + period / 2, period):
                spot = (np.interp(minute, [0, 20], ends) for ends in ([start, end], east))
                spells.append(([1440 * day + leaves + minute], *spot))
    return world.fixes(*spells, **columns)


def timer(world, minutes, **columns):
    return pl.DataFrame({"participant": "ann", "time": list(map(world.at, minutes)), **columns})


def stays_of(make_study, **tables):
    mdf.find_places(study := make_study(**tables))
    return study.table("stays").collect()


def test_a_silence_that_ends_where_it_began_is_a_stay(world):
    stays = find_stays(trips(world, [0, 1]))
    assert world.spans(stays, "place", "bridged", "inferred") == [
        (499.5, 1020.5, 0, 0, 520 * 60),
        (1039.5, 1920.5, 1, 0, 880 * 60),
        (1939.5, 2460.5, 0, 0, 520 * 60),
    ]


@pytest.mark.parametrize(
    ("late", "scatter", "period"),
    [(0, 0, 1), (300, 0, 1 / 12), (550, 0, 1 / 6), (0, 200, 1), (300, 0, 1 / 2)],
)
def test_a_trip_logger_gets_its_home(world, make_study, late, scatter, period):
    fixes = trips(world, range(12), late, scatter, period)
    study = make_study(location=fixes)
    assert "is inferred" in str(mdf.find_places(study))
    homes = study.table("homes").collect()
    assert world.north(homes) == pytest.approx([0, WORK], abs=25)
    assert homes["confidence"][0] == pytest.approx(11 / 12)
    assert [world.label(study, minute) for minute in (1440, 1915, 1930, 2100)] == [
        *("home", "home", "free_time", "workplace")
    ]
    days = mdf.compute_features(study, sensors="location")[1:-1]
    assert days["location_home_minutes"].to_list() == pytest.approx([880] * 10, abs=3)
    assert days["location_inferred_minutes"].to_list() == pytest.approx([1400] * 10, abs=3)
    assert days["location_coverage"].to_list() == [1] * 10
    assert days["location_places"].to_list() == [2] * 10
    for source in (study, fixes):
        assert world.north(PlaceModel.fit(source, timezone="UTC").homes) == pytest.approx([0, WORK], abs=25)


def test_a_place_reached_from_two_sides_is_one_place(world):
    from_south = trips(world, [0])
    turned = 2 * world.degrees(WORK + 40)[0] - pl.col("latitude")
    from_north = trips(world, [1]).with_columns(latitude=turned)
    assert find_stays(pl.concat([from_south, from_north]))["place"].to_list() == [0, 0]


def test_a_model_knows_no_silence_that_ends_after_its_cut_off(world, make_study):
    study = make_study(location=trips(world, range(5)))
    third_night_ends = 3 * 1440 + 480
    assert PlaceModel.fit(study, world.at(third_night_ends)).homes.is_empty()
    assert world.north(PlaceModel.fit(study, world.at(third_night_ends + 1)).homes)[0] == 0


def test_a_silence_that_ends_elsewhere_is_no_stay(world):
    lost = pl.col("time").is_between(world.at(1440 + 480), world.at(1440 + 500))
    starts = [start for start, _ in world.spans(find_stays(trips(world, range(3)).filter(~lost)))]
    assert starts == [499.5, 2479.5, 3379.5]


def test_days_of_silence_are_an_outage_unless_the_phone_was_seen_on(world, make_study):
    fixes = trips(world, [0, 1, 3, 6, 14])  # silences of 15, 39, 63 and 183 hours at home
    hours = (pl.col("inferred") // 3600).filter(pl.col("place") == 1)
    assert find_stays(fixes).select(hours).to_series().to_list() == [14, 38]
    battery = timer(world, range(0, 15 * 1440, 30), level=0.5)
    assert stays_of(make_study, location=fixes, battery=battery).select(hours).to_series().to_list() == [
        14,
        38,
        62,
    ]


def test_no_stay_is_inferred_while_the_phone_is_off(world, make_study):
    on = [*range(1500), *range(1800, 2880)]
    stays = stays_of(
        make_study,
        location=trips(world, [0, 1]),
        battery=timer(world, on, level=0.5),
        audio=timer(world, on, headset_on=False),
    )
    assert world.spans(stays.filter(place=1)) == [(1039.5, 1500), (1800, 1920.5)]


def test_rides_that_left_no_fix_show_an_outage(world, make_study):
    minutes = np.arange(2880)
    rides = 100 * np.isin(minutes, [*range(480, 505), *range(1200, 1220), *range(1320, 1340)])
    activity = timer(world, minutes, in_vehicle=rides, still=100 - rides)
    stays = stays_of(make_study, location=trips(world, [0, 1]), activity=activity)
    assert world.spans(stays)[:3] == [(499.5, 1020.5), (1039.5, 1200), (1340, 1920.5)]


def test_vague_fixes_are_no_silence(world):
    fixes = trips(world, range(4), accuracy=10.0)
    accuracy = pl.when(pl.col("time").dt.date() == world.at(1440).date()).then(2500.0).otherwise("accuracy")
    days = mdf.compute_features({"location": fixes.with_columns(accuracy=accuracy)}, timezone="UTC")
    assert days.select("location_coverage", "location_distance", "location_stays").row(1) == (0, None, None)


def test_a_timer_that_stops_each_night_shows_nights_at_home(world):
    awake = pl.col("time").dt.hour().is_between(7, 22)
    nights = find_stays(world.days(range(5)).filter(awake)).filter(pl.col("inferred") > 0)
    assert nights["inferred"].to_list() == [490 * 60] * 4
    once = world.days(range(5)).filter(awake | (pl.col("time") > world.at(1440 + 420)))
    assert find_stays(once)["inferred"].sum() == 0


def test_the_user_can_name_the_style_or_the_longest_gap(world):
    assert find_stays(trips(world, range(3)), logging="timer").is_empty()
    assert find_stays(trips(world, range(3)), max_gap=60).is_empty()
    outage = world.fixes((range(0, 65, 5), 0), (range(300, 365, 5), 0))
    assert world.spans(find_stays(outage, logging="movement"), "inferred") == [(0, 360, 240 * 60)]
    with pytest.raises(mdf.MdfError, match="not change"):
        find_stays(outage, logging="change")


def test_each_phone_has_its_own_style(world):
    outage = pl.col("time").is_between(world.at(1440 + 60), world.at(1440 + 300))
    fixes = pl.concat([world.days(range(3), device="a").filter(~outage), trips(world, [3, 4], device="b")])
    inferred = find_stays(fixes).filter(pl.col("inferred") > 0)
    assert [start for start, _ in world.spans(inferred)] == [4819.5, 5359.5, 6259.5]


@pytest.mark.parametrize("cycle", [11, 30, 60])
def test_pauses_between_bursts_are_observed(world, cycle):
    bursts = [start + second / 60 for start in range(0, 20 * cycle, cycle) for second in range(0, 61, 5)]
    fixes = world.fixes(([minute for minute in bursts if not 8 * cycle <= minute < 14 * cycle], 0))
    assert world.spans(find_stays(fixes), "inferred") == [
        (0, 7 * cycle + 1, 0),
        (14 * cycle, 19 * cycle + 1, 0),
    ]


def test_stillness_logged_on_change_holds_until_the_next_row(world, make_study):
    minutes = [0, 3, 20, 27, 58, 200, 209, 213, 290]
    still = [100 * (row % 2 == 0) for row in range(len(minutes))]
    stays = stays_of(
        make_study,
        location=world.fixes((range(0, 65, 5), 0), (range(300, 365, 5), 2000)),
        activity=timer(world, minutes, still=still, on_foot=[100 - value for value in still]),
    )
    assert world.spans(stays) == [(0, 200), (290, 360)]
