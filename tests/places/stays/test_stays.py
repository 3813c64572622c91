import tracemalloc

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.places import clean_fixes, find_stays


def test_a_stay_gets_half_a_period_of_each_journey(world):
    fixes = world.fixes(
        (range(0, 65, 5), 0), ([65], 900), (range(70, 105, 5), 2000), (range(105, 125, 5), 10)
    )
    stays = find_stays(fixes)
    assert world.spans(stays, "place", "fixes") == [(0, 62.5, 0, 13), (67.5, 102.5, 1, 7), (102.5, 120, 0, 4)]
    assert world.north(stays) == [0, 2000, 10]


@pytest.mark.parametrize("period", [1 / 60, 1, 5, 20])
def test_any_sampling_period_gives_the_same_stays(world, period):
    minutes = np.arange(0, 360, period)
    north = np.interp(minutes, [0, 120, 150, 360], [0, 0, 2400, 2400])
    north += np.random.default_rng(0).normal(0, 12, len(north))
    stays = find_stays(world.fixes(*(([m], n) for m, n in zip(minutes, north, strict=True))))
    assert np.allclose(world.spans(stays), [(0, 120), (150, 360)], atol=max(period, 3))


def test_order_and_repeated_timestamps_change_nothing(world):
    ann = world.fixes((range(30), 0), (range(31, 60), 1000))
    fixes = pl.concat([ann, ann.with_columns(participant=pl.lit("bob"))])
    messy = pl.concat([fixes, fixes[3:9], world.fixes(([10], 300))])
    for seed in range(3):
        assert find_stays(messy.sample(fraction=1, shuffle=True, seed=seed)).equals(find_stays(fixes))


def test_a_stay_does_not_grow_to_the_next_fix_elsewhere(world):
    assert world.spans(find_stays(world.fixes((range(7), 0), ([23], 2000)))) == [(0, 6.5)]


def test_no_departure_is_needed(world):
    assert world.spans(find_stays(world.fixes((range(100), 0))), "fixes") == [(0, 99, 100)]


def test_two_fixes_a_minute_apart_are_no_stay(world):
    assert find_stays(world.fixes(([0, 1], 0), ([20], 3000))).is_empty()


def test_a_silence_splits_a_stay(world):
    fixes = world.fixes((range(0, 65, 5), 0), (range(300, 365, 5), 0))
    assert world.spans(find_stays(fixes), "place") == [(0, 60, 0), (300, 360, 0)]
    assert world.spans(find_stays(fixes, max_gap=240)) == [(0, 360)]


@pytest.mark.parametrize("period", [1, 20])
@pytest.mark.parametrize("where", [0, 14, 27])
def test_jumps_and_null_island_leave_one_stay(world, period, where):
    fixes = world.fixes(*(([n * period], 800_000 * (where <= n < where + 3)) for n in range(30)))
    island = pl.when(pl.int_range(pl.len()) == 8).then(0.0)
    fixes = fixes.with_columns(pl.coalesce(island, axis).alias(axis) for axis in ("latitude", "longitude"))
    assert world.north(clean_fixes(fixes)) == [0] * 26
    assert world.north(find_stays(fixes)) == [0]


def test_a_flight_and_an_errand_are_not_jumps(world):
    flight = world.fixes((range(0, 60, 5), 0), *(([60 + 5 * n], 70_000 * (n + 1)) for n in range(12)))
    errand = world.fixes((range(0, 100, 20), 0), ([100], 1200), (range(120, 200, 20), 0))
    assert clean_fixes(flight).height == flight.height
    assert find_stays(errand)["place"].to_list() == [0, 0]


def test_inaccurate_and_impossible_fixes_are_dropped(world):
    fixes = world.fixes((range(5), 0)).with_columns(
        accuracy=pl.Series([10, 1500, None, 10, 10]), latitude=pl.Series([43.7, 43.7, 43.7, np.nan, 95])
    )
    assert clean_fixes(fixes)["accuracy"].to_list() == [10, 25]


def test_a_stale_fix_does_not_hold_anyone_in_place(world):
    fixes = world.fixes((range(0, 240, 5), 0), (range(240, 300, 5), 5000))
    frozen = pl.col("time").is_between(world.at(60), world.at(235))
    fixes = fixes.with_columns(fix_time=pl.when(frozen).then(world.at(60)).otherwise("time"))
    assert world.spans(find_stays(fixes)) == [(0, 60), (240, 295)]


def test_a_receiver_with_a_wrong_clock_is_not_stale(world):
    fixes = world.fixes((range(0, 100, 5), 0)).with_columns(fix_time=pl.col("time").dt.offset_by("-1024w"))
    assert world.spans(find_stays(fixes)) == [(0, 95)]


def test_a_phone_left_at_home_teleports_nobody(world):
    carried = world.days([0, 1], device="b")
    left = world.fixes((range(1, 2880, 5), 0), device="a")
    assert find_stays(pl.concat([carried, left])).equals(find_stays(carried))


def test_a_new_phone_goes_on_from_the_old(world):
    fixes = pl.concat([world.fixes((range(60), 0), device="a"), world.fixes((range(60, 90), 0), device="b")])
    assert world.spans(find_stays(fixes), "fixes") == [(0, 89, 90)]


def test_the_antimeridian_splits_nothing(world):
    longitude = pl.Series([179.9999, -179.9999] * 10)
    stays = find_stays(world.fixes((range(20), 0)).with_columns(longitude=longitude))
    assert stays["fixes"].to_list() == [20]
    assert abs(stays["longitude"].item()) == pytest.approx(180, abs=1e-4)


def test_places_do_not_chain_along_a_street(world):
    spells = [(range(120 * n, 120 * n + 10), 40 * n) for n in range(12)]
    stays = find_stays(world.fixes(*spells))
    assert stays["place"].value_counts()["count"].max() <= 3  # 40 m apart, in a circle 100 m across
    assert stays["place"].n_unique() < 12


def test_many_fixes_at_one_spot_take_little_memory(world):
    jitter = np.random.default_rng(0).uniform(-1.5e-4, 1.5e-4, (2, 50_000))
    times = pl.datetime_range(world.at(0), world.at(900), "1s", eager=True)[:50_000]
    fixes = pl.DataFrame({"time": times, "latitude": 43 + jitter[0], "longitude": 10 + jitter[1]})
    find_stays(fixes.head(10))
    tracemalloc.start()
    stays = find_stays(fixes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert stays["fixes"].to_list() == [50_000]
    assert peak < 10_000_000


def test_frames_keep_their_own_conventions(world):
    fixes = world.fixes((range(10), 0), participant=7).with_columns(
        pl.col("time").dt.convert_time_zone("Asia/Tokyo")
    )
    stays = find_stays(fixes.to_pandas())
    assert stays.equals(find_stays(fixes.lazy()))
    assert (stays["participant"].item(), stays["start"].dtype.time_zone) == (7, "Asia/Tokyo")
    text = fixes.select(timestamp=pl.col("time").dt.to_string("%+"), Lat="latitude", Lon="longitude")
    assert world.spans(find_stays(text)) == [(0, 9)]
    assert find_stays(fixes.clear()).schema == stays.schema


def test_bad_input_is_named(world):
    fixes = world.fixes((range(10), 0))
    with pytest.raises(mdf.MdfError, match="longitude"):
        find_stays(fixes.drop("longitude"))
    with pytest.raises(mdf.MdfError, match="radius is -1"):
        find_stays(fixes, radius=-1)


@pytest.mark.parametrize("kind", [pl.String, pl.Int64, pl.Categorical, pl.Enum(["7", "300", "unused"])])
def test_interleaved_participants_of_any_type_keep_their_own_stays(world, kind):
    fixes = pl.concat(
        world.fixes((range(0, 60, 5), north)).with_columns(participant=pl.lit(code).cast(kind))
        for code, north in (("300", 0), ("7", 5000))
    )
    stays = find_stays(fixes.sample(fraction=1, shuffle=True, seed=0)).sort("latitude")
    assert stays["participant"].cast(pl.String).to_list() == ["300", "7"]
    assert (world.north(stays), stays["fixes"].to_list()) == ([0, 5000], [12, 12])


@pytest.mark.parametrize("name", ["Participant", "participant_id"])
def test_people_stay_apart_however_their_column_is_spelt(world, name):
    fixes = pl.concat([world.fixes((range(10), 0)), world.fixes((range(10), 300), participant="bob")])
    assert find_stays(fixes.rename({"participant": name}).to_pandas())["fixes"].to_list() == [10, 10]
    with pytest.raises(mdf.MdfError, match="rename it 'participant'"):
        find_stays(fixes.rename({"participant": "user_id"}))


def test_positions_in_another_unit_are_refused(world):
    with pytest.raises(mdf.MdfError, match="not in degrees"):
        find_stays(world.fixes((range(10), 0)).with_columns(pl.col("latitude", "longitude") * 1e7))


def test_a_phone_with_no_name_is_a_second_phone(world):
    carried = world.fixes(*(([minute], 600 * minute) for minute in range(20)), device="a")
    left = world.fixes(([minute + 0.5 for minute in range(20)], 0), device=None)
    clean = clean_fixes(pl.concat([carried, left], how="vertical_relaxed"))
    assert world.north(clean) == list(range(0, 12_000, 600))


def test_cleaning_leaves_the_given_frame_as_it_was(world):
    fixes = world.fixes(([0], 0), ([1], 800_000), (range(2, 9), 0), accuracy=10.0)
    fixes = fixes.with_columns(pl.col("time").dt.cast_time_unit("ms")).rechunk()
    rows = fixes.rows()
    assert clean_fixes(fixes).height == 8
    assert fixes.rows() == rows
