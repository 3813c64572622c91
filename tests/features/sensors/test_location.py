"""Paths, speeds and coverage: by hand, as invariants of random lives, and on real Beiwe fixes."""

import itertools
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.features.coverage import coverage
from mdf.places.geometry import DEGREE, distance

ZERO = datetime(2024, 1, 1, tzinfo=UTC)
HOUR, DAY = 3600, 86400


def fixes(seconds, north, east=0.0, accuracy=10.0):
    """Positions are metres from a point on the equator."""
    seconds = np.asarray(seconds)
    columns = {
        "latitude": np.divide(north, DEGREE),
        "longitude": 20 + np.divide(east, DEGREE),
        "accuracy": accuracy,
    }
    time = pl.Series((1000 * (ZERO.timestamp() + seconds)).round().astype(np.int64)).cast(
        pl.Datetime("ms", "UTC")
    )
    values = {name: np.broadcast_to(column, len(seconds)).astype(float) for name, column in columns.items()}
    return pl.DataFrame({"participant": "ann", "time": time, **values})


def features(source, segment="all", zone="UTC"):
    source = {"location": source} if isinstance(source, pl.DataFrame) else source
    found = mdf.compute_features(source, segment, sensors="location", timezone=zone)
    return found.rename(lambda name: name.removeprefix("location_"))


@pytest.mark.parametrize(("hours", "days"), [(0.7, [30_000]), (3, [0, 30_000]), (30, [0, None, 30_000])])
def test_a_move_across_a_gap_counts_once_on_arrival(hours, days):
    before, after = np.arange(18 * HOUR, 22 * HOUR, 300), (22 + hours) * HOUR + np.arange(0, HOUR, 300)
    found = features(pl.concat([fixes(before, 0), fixes(after, 30_000)]), "day")
    assert found["distance"].to_list() == pytest.approx(days)
    assert found["speed_max"].max() == 0


def test_a_segment_with_two_places_has_the_way_between_them():
    seconds = np.arange(120, 4 * HOUR, 300)  # the fixes around 01:00 are at 00:57 and 01:02
    hours = features(fixes(seconds, 2000 * (seconds > HOUR)), "1h")
    assert hours["places"][:2].to_list() == [2, 1]
    assert hours["distance"][:2].to_list() == pytest.approx([2000, 0])


def test_a_second_provider_adds_no_speed_or_distance():
    seconds = np.arange(601)
    late = seconds[3:-1:5] + 0.01
    found = features(pl.concat([fixes(seconds, 10 * seconds), fixes(late, 10 * late, 120, accuracy=60)]))
    assert found.select("distance", "speed_max", "speed_mean").row(0) == pytest.approx(
        (6000, 10, 10), rel=1e-3
    )


def test_a_spike_that_claims_to_be_accurate_adds_no_speed():
    seconds = np.arange(0, 601, 10)
    found = features(fixes(seconds, 2 * seconds, 400 * (seconds == 300)))
    assert found.select("distance", "speed_max").row(0) == pytest.approx((1200, 2), rel=1e-3)


def test_no_speed_comes_from_the_centre_of_a_stay():
    seconds = np.arange(HOUR)
    found = features(fixes(seconds, np.interp(seconds, [1000, 2000], [0, 1400])))
    assert found["speed_max"].item() == pytest.approx(1.4, rel=1e-3)
    assert found["distance"].item() == pytest.approx(1400, abs=10)


@pytest.mark.parametrize("metres", [8_000, 900_000])
def test_no_speed_comes_from_a_jump(metres):
    seconds = np.arange(0, 4 * HOUR, 60)
    found = features(fixes(seconds, metres * (seconds > 2 * HOUR)))
    assert found.select("distance", "speed_max").row(0) == pytest.approx((metres, 0))


@pytest.mark.parametrize("speed", [83, 250])
@pytest.mark.parametrize("period", [1, 60, 300])
def test_trains_and_flights_keep_their_speed(speed, period):
    seconds = np.arange(0, 3 * HOUR, period)
    north = np.interp(seconds, [3600, 4800, 5700, 6900], [0, 1200 * speed, 1200 * speed, 0])
    found = features(fixes(seconds, north))
    assert found.select("distance", "speed_max", "places").row(0) == pytest.approx(
        (2400 * speed, speed, 2), rel=1e-3
    )


def test_the_way_between_bursts_winds_as_much_as_they_do():
    seconds = np.arange(6 * 720 + 121)
    bursts = seconds[seconds % 720 <= 120]
    assert features(fixes(bursts, 10 * bursts))["distance"].item() == pytest.approx(10 * seconds[-1])
    # Streets of 600 m lead north and east in turn, so the straight line is 29% shorter.
    north, east = (10 * np.r_[0, np.cumsum(seconds[:-1] // 60 % 2 == turn)] for turn in (0, 1))
    found = features(fixes(bursts, north[bursts], east[bursts]))
    assert found["distance"].item() == pytest.approx(10 * seconds[-1], rel=0.01)


def test_vague_fixes_cover_nothing_but_show_that_the_phone_is_on():
    seconds = np.arange(0, 3 * DAY, 300)
    log = fixes(seconds, 0, accuracy=np.where(seconds // DAY == 1, 2500, 10))
    days = features(log, "day")
    assert days["coverage"].to_list() == [1, 0, 1]
    assert days["phone_coverage"].to_list() == [1, 1, 1]
    assert set(days.drop("^.*(coverage|valid_hours)$")[1, 5:].row(0)) == {None}
    covered = coverage({"location": log}, timezone="UTC").filter(sensor="location")
    assert covered["coverage"].to_list() == [1, 0, 1]


def test_a_survey_sees_no_move_that_ends_after_it():
    log = pl.concat([fixes(np.arange(0, HOUR, 60), 0), fixes(np.arange(3 * HOUR, 4 * HOUR, 60), 9000)])
    answers = pl.DataFrame({"participant": "ann", "time": [ZERO + timedelta(hours=h) for h in (2.5, 3.5)]})
    found = mdf.join_features({"location": log}, answers, "3h", timezone="UTC")
    assert found["location_distance"].to_list() == pytest.approx([0, 9000])


def life(seed, style):
    """Five days of outings, logged in a `style` with noise, outages and wrong fixes; and the top speed."""
    rng = np.random.default_rng(seed)
    spots = np.vstack([[0, 0], rng.uniform(-1, 1, (5, 2)) * rng.choice([1500, 8000, 40_000], (5, 1))])
    times, visited, top = [0.0], [0], 0
    for day in range(5):
        now = max(day * DAY + rng.uniform(7, 11) * HOUR, times[-1] + HOUR)
        for spot in [*rng.choice(range(1, 6), rng.integers(1, 4), replace=False), 0]:
            metres = np.hypot(*(spots[spot] - spots[visited[-1]]))
            speed = 1.4 if metres < 1500 else rng.uniform(8, 30)
            times += [now, now + metres / speed]
            visited += [visited[-1], spot]
            now, top = times[-1] + rng.uniform(0.2, 4) * HOUR, max(top, speed)
    seconds = np.arange(0, 5 * DAY, 300 if style == "timer" else 15)
    north, east = (np.interp(seconds, times, spots[visited, axis]) for axis in (0, 1))
    is_logged = {
        "timer": seconds >= 0,
        "bursts": seconds % 660 < 60,
        "movement": (np.gradient(north) != 0) | (np.gradient(east) != 0),
    }[style]
    for start in rng.uniform(0, 5 * DAY, 3):
        is_logged &= ~((start < seconds) & (seconds < start + rng.uniform(0.5, 5) * HOUR))
    north, east = (axis[is_logged] + rng.normal(0, 6, is_logged.sum()) for axis in (north, east))
    log = fixes(seconds[is_logged], north, east)
    late = rng.choice(len(north), 30, replace=False)
    off_by, accuracy = np.tile([[100, 3e5, 2000], [120, 30, 3000]], 10)
    wrong = fixes(seconds[is_logged][late] + 0.005, north[late] + off_by, east[late], accuracy)
    return pl.concat([log, wrong]), top


@pytest.mark.parametrize(
    ("seed", "style"), list(itertools.product(range(3), ("timer", "bursts", "movement")))
)
def test_invariants_of_a_random_life(make_study, seed, style):
    log, top = life(seed, style)
    mdf.find_places(study := make_study(location=log))
    segments = ["all", "day", "1h", "10m"]
    found = features(study, segments)
    assert found.select(pl.col(pl.Float64).round(3)).equals(
        features(log, segments).select(pl.col(pl.Float64).round(3))
    )

    c, slack = pl.col, 1e-6
    minutes = (c("end") - c("start")).dt.total_seconds() / 60
    rules = [
        c("stay_minutes") <= c("coverage") * minutes + slack,
        c("coverage") <= 1,
        c("home_minutes", "inferred_minutes", "stay_max") <= c("stay_minutes") + slack,
        c("top1_minutes") + c("top2_minutes") + c("top3_minutes") <= c("stay_minutes") + slack,
        (c("top1_minutes") >= c("top2_minutes")) & (c("top2_minutes") >= c("top3_minutes")),
        c("stay_mean", "stay_median").is_between(c("stay_min") - slack, c("stay_max") + slack),
        (c("stay_mean") * c("stays") - c("stay_minutes")).abs() <= slack,
        c("stay_std") <= c("stay_max"),
        c("transitions").is_between(c("places") - 1, (c("stays") - 1).clip(0)),
        c("entropy").is_between(0, c("places").log() + slack),
        c("normalised_entropy", "moving_share", "routine").is_between(0, 1 + slack),
        c("speed_mean").is_between(0, c("speed_max") + slack),
        c("speed_max") <= top + 5,
        c("speed_variance").is_between(0, c("speed_max") ** 2 / 4 + slack),
        (c("log_variance").exp() / c("variance") - 1).abs() <= slack,
        (c("radius_of_gyration") - c("variance").sqrt() * DEGREE).abs() <= 1 + c("radius_of_gyration") / 100,
        (c("home_minutes") == 0) | (c("distance") >= c("max_distance_from_home") - 100),
        (c("coverage") > 0) | pl.all_horizontal(c("distance", "stays", "speed_max", "variance").is_null()),
        (c("coverage") * minutes <= 20) | pl.all_horizontal(c("distance", "stays", "variance").is_not_null()),
    ]
    for rule in rules:
        holds = found.select(rule)
        assert all(holds.select(pl.all().count() > 0).row(0)), rule
        assert found.filter(~holds.select(pl.all_horizontal(pl.all())).to_series()).rows() == [], rule

    parts = c("distance", "stay_minutes", "home_minutes", "inferred_minutes").sum()
    wholes = (
        found.group_by("segment").agg(parts, c("speed_max", "max_distance_from_home").max()).drop("segment")
    )
    assert np.allclose(wholes.to_numpy(), wholes.row(0))

    places = study.table("places").select("participant", "place", "latitude", "longitude")
    visits = (
        study.table("stays")
        .select("participant", "place", arrives="start", leaves="end")
        .join(places, on=["participant", "place"])
    )
    rows = found.lazy().select("start", "end", "distance").with_row_index()
    seen = rows.join_where(visits, c("arrives") < c("end"), c("leaves") > c("start")).collect()
    pairs = seen.join(seen, on="index")
    apart = distance(*pairs.select("latitude", "longitude", "latitude_right", "longitude_right").to_numpy().T)
    assert (pairs["distance"].to_numpy() >= apart - 0.01).all()


def test_beiwe_agrees_with_the_onnela_lab(data):
    with zipfile.ZipFile(data / "beiwe" / "gps.zip") as archive:
        hours = [pl.read_csv(archive.read(name), infer_schema=False) for name in archive.namelist()]
    log = pl.concat(hours).rename(str.strip).select("timestamp", "latitude", "longitude", "accuracy")
    theirs = pl.read_csv(data / "beiwe" / "reference.tsv", separator="\t", try_parse_dates=True)
    days = features(log, "day", "America/New_York")
    assert days["speed_max"].max() < 45  # a car
    assert (days["distance"] >= days["max_distance_from_home"]).all()
    both = days.join(theirs, left_on="date", right_on="Date")
    long = both.filter(pl.col("DistTravelled") > 20_000)
    assert (both.height, long.height) == (12, 5)
    assert long["distance"].to_list() == pytest.approx(long["DistTravelled"].to_list(), rel=0.15)
    assert both.select(pl.corr("home_minutes", "Hometime")).item() >= 0.95
