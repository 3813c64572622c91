import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.publishing.times.clock_changes import ClockChanges
from mdf.schema import TIME
from mdf.study.clock import Clock

MINUTE, HOUR, DAY, WEEK = (timedelta(**{unit: 1}) for unit in ("minutes", "hours", "days", "weeks"))
SPRING = datetime(2024, 3, 31, 1, tzinfo=UTC)  # in Europe
CHANGES = [
    ("Europe/Rome", SPRING),
    ("Europe/Rome", datetime(2024, 10, 27, 1, tzinfo=UTC)),
    ("America/New_York", datetime(2024, 3, 10, 7, tzinfo=UTC)),
    ("America/New_York", datetime(2024, 11, 3, 6, tzinfo=UTC)),
    ("Australia/Lord_Howe", datetime(2024, 10, 5, 15, 30, tzinfo=UTC)),  # by half an hour
    ("Australia/Lord_Howe", datetime(2024, 4, 6, 15, tzinfo=UTC)),
    ("America/Santiago", datetime(2024, 9, 8, 4, tzinfo=UTC)),  # at midnight
]


def around(change, every, before=17 * DAY, after=10 * DAY):
    return pl.datetime_range(change - before, change + after, every, time_unit="ms", eager=True)


def battery(times, who="a"):
    """Its level rises with true time, so it tells the true order."""
    return pl.DataFrame({"time": times}).with_columns(participant=pl.lit(who), level=pl.row_index() / 1e5)


@pytest.fixture
def release(tmp_path):
    """Release a study; `read(table)` gives its rows with the shift taken off."""

    def make(study, name="public"):
        made = mdf.release(study, tmp_path / name)
        mapping = json.loads(made.mapping.read_text())

        def read(table, who=None):
            rows = mdf.open(made.path).table(table, who and [mapping["participants"][who]]).collect()
            return rows.with_columns(pl.selectors.datetime() - mapping["shift_weeks"] * WEEK)

        return made, read

    return make


def gaps_by_week(times):
    """Each whole week's sequence of waits from row to row."""
    rows = pl.DataFrame({"wait": times.diff(), "week": (times + 3 * DAY).dt.truncate("1w")})
    return rows.group_by("week", maintain_order=True).agg("wait")["wait"].to_list()[1:-1]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_every_week_looks_the_same_and_keeps_its_local_clock(zone, change, make_study, release):
    rows = battery(around(change, "5m", 24 * DAY, 17 * DAY))
    made, read = release(make_study(zone, battery=rows))
    kept = read("battery")
    weeks = gaps_by_week(kept["time"])
    assert len(weeks) >= 4 and all(week == weeks[0] for week in weeks)
    assert kept["level"].is_sorted() and kept["time"].is_unique().all()
    assert 0 < rows.height - kept.height == made.lost_rows["battery"] < rows.height / 100
    true = rows.join(kept, on="level", how="semi")["time"]
    assert [time.astimezone(ZoneInfo(zone)).replace(tzinfo=UTC) for time in true] == kept["time"].to_list()


def test_a_watch_that_ignores_the_change_leaves_no_pile_of_rows(make_study, release):
    study = make_study("Europe/Rome")
    minutes = pl.DataFrame({"participant": "a", "time": around(SPRING, "5m").dt.strftime("%F %T")})
    mdf.import_table(
        "watch", minutes.with_columns(n=pl.row_index() % 7), study.path, privacy={"n": "measure"}
    )
    assert release(study)[1]("watch")["time"].is_unique().all()


def test_a_timer_with_jitter_is_told_from_peoples_own_habits(make_study, release):
    random, days = np.random.default_rng(1), around(SPRING + 8 * HOUR, "1d")

    def daily(who, times, spread):
        late = pl.Series(random.integers(0, spread * 60_000, len(times))).cast(pl.Duration("ms"))
        return pl.DataFrame({"participant": who, "time": times + late, "post": "x", "kind": "post"})

    local = days.dt.replace_time_zone(None).dt.replace_time_zone("Europe/Rome").dt.convert_time_zone("UTC")
    habits = [daily(f"p{n}", local, 10 + 10 * n) for n in range(20)]
    posts = pl.concat([daily("timer", days, 8), *habits])
    _, read = release(make_study("Europe/Rome", battery=battery(around(SPRING, "5m")), posts=posts))
    assert read("posts", "timer")["time"].dt.hour().n_unique() == 1
    for rows in habits:
        true = rows["time"].dt.convert_time_zone("Europe/Rome").dt.hour()
        assert read("posts", rows["participant"][0])["time"].dt.hour().equals(true)


def test_a_study_that_met_no_change_looks_and_reads_the_same(make_study, release):
    def seen(change):
        made, read = release(make_study("Europe/Rome", battery=battery(around(change, "5m"))), f"{change:%b}")
        sheet = (made.path / "DATASHEET.md").read_text().partition("## Processing")[2]
        return gaps_by_week(read("battery")["time"]), sheet, mdf.open(made.path).manifest.release

    assert seen(SPRING) == seen(SPRING - 6 * WEEK)


def test_a_zone_with_no_changes_loses_nothing(make_study, release):
    rows = battery(around(SPRING, "5m"))
    assert release(make_study("Asia/Tokyo", battery=rows))[1]("battery").height == rows.height


@pytest.mark.parametrize(("zone", "change"), CHANGES[:4])
def test_a_short_study_keeps_every_row_and_one_offset(zone, change, make_study, release):
    rows = battery(around(change, "1m", 5 * HOUR, 7 * HOUR))
    made, read = release(make_study(zone, battery=rows))
    assert read("battery")["level"].equals(rows["level"])
    assert read("battery")["time"].diff().drop_nulls().unique().to_list() == [MINUTE]
    assert "off by the change" in " ".join(str(made).split())


def test_one_late_row_does_not_choose_a_short_studys_offset(make_study, release):
    times = around(SPRING - 2 * WEEK, "5m", DAY, DAY).append(pl.Series([SPRING + 100 * DAY], dtype=TIME))
    assert (
        release(make_study("Europe/Rome", battery=battery(times)))[1]("battery")["time"][0] == times[0] + HOUR
    )


def test_a_few_answers_at_night_cost_a_long_survey_neither_rows_nor_its_local_clock(make_study, release):
    times = [SPRING + day * DAY + (day * 97 % 600 + 480) * MINUTE for day in range(-20, 20)]
    rows = battery(sorted([*times, SPRING - 20 * MINUTE, SPRING + 20 * MINUTE]))
    kept = release(make_study("Europe/Rome", battery=rows))[1]("battery")["time"]
    assert kept.to_list() == [t.astimezone(ZoneInfo("Europe/Rome")).replace(tzinfo=UTC) for t in rows["time"]]


def test_data_of_the_night_alone_empties_as_many_weeks_as_it_can_afford(make_study, release):
    times = around(SPRING, "5m", 45 * DAY, 25 * DAY)
    rows = battery(times.filter(times.dt.convert_time_zone("Europe/Rome").dt.hour() < 8))
    kept = release(make_study("Europe/Rome", battery=rows))[1]("battery")
    nights_with_the_hour = kept.filter(pl.col("time").dt.hour() == 2, pl.col("time").dt.weekday() == 7)
    assert nights_with_the_hour.height == 5 * 12  # of ten Sundays; each costs 1/560 of the rows
    assert kept.height > 0.99 * rows.height


def test_a_travellers_own_change_is_hidden_and_their_flight_west_is_not_interleaved(make_study, release):
    change = CHANGES[2][1]  # three weeks before Rome's
    times = around(change, "5m", 31 * DAY, 17 * DAY)
    zones = {
        "participant": "b",
        "start": [times[0], change - 26 * DAY],
        "zone": ["Europe/Rome", CHANGES[2][0]],
    }
    study = make_study("Europe/Rome", battery=pl.concat([battery(times, p) for p in "abc"]), timezones=zones)
    kept = release(study)[1]("battery", "b")
    weeks = gaps_by_week(kept["time"])[1:]
    assert kept["level"].is_sorted() and len(weeks) >= 4 and all(week == weeks[0] for week in weeks)


@pytest.mark.parametrize("change", [SPRING, CHANGES[1][1]])
@pytest.mark.parametrize("every", [DAY, 6 * HOUR, 5 * HOUR, 45 * MINUTE, 7 * MINUTE])
def test_a_timer_that_ignores_the_change_shows_no_step(change, every, make_study, release):
    posts = {"participant": "a", "time": around(change + 4 * HOUR, every), "kind": "post", "post": "x"}
    made, read = release(make_study("Europe/Rome", battery=battery(around(change, "5m")), posts=posts))
    waits = read("posts")["time"].diff().drop_nulls()
    assert all(wait and not wait % every for wait in waits) and "A timer in posts" in str(made)


def test_a_servers_timer_is_one_for_those_who_joined_later_too(make_study, release):
    times = around(SPRING + 7 * HOUR, "1d")
    daily = pl.concat([battery(times, "a"), battery(times[-5:], "b"), battery(times[:5], "c")])
    assert release(make_study("Europe/Rome", battery=daily))[1]("battery")["time"].dt.time().n_unique() == 1


@pytest.mark.parametrize(("zone", "change", "hour"), [(*CHANGES[0], 9), (*CHANGES[6], 0)])
def test_a_daily_row_at_a_local_time_stays_there(zone, change, hour, make_study, release):
    days = pl.DataFrame({"participant": "a", "time": around(change, "1d").dt.strftime(f"%F {hour:02}:00")})
    study = make_study(zone, battery=battery(around(change, "5m")))
    mdf.import_table("diary", days.with_columns(mood=3), study.path, privacy={"mood": "measure"})
    assert release(study)[1]("diary")["time"].dt.hour().to_list() == [hour] * days.height


@pytest.mark.parametrize("change", [SPRING, CHANGES[1][1]])
def test_intervals_do_not_show_the_hour(change, make_study, release):
    starts = around(change + 3 * MINUTE, "10m")
    labels = {"participant": "a", "start": starts[:-1], "end": starts[1:], "label": "home"}
    study = make_study("Europe/Rome", labels=labels)
    nights = pl.DataFrame({"participant": "a", "time": around(change - 3 * HOUR, "1d")}).with_columns(
        time=pl.col("time") + pl.duration(minutes=pl.row_index() * 37 % 90),
        minutes=400 + pl.row_index() * 53 % 120,
        quality=pl.row_index() % 3,
    )
    nights = nights.with_columns(
        woke=pl.col("time") + pl.duration(minutes="minutes"), due=pl.col("time") + DAY
    )
    classes = {"*": "measure", "woke": "time", "due": "time"}
    mdf.import_table("sleep", nights, study.path, privacy=classes)
    _, read = release(study)

    epochs, sleep = read("labels"), read("sleep")
    assert (epochs["end"] - epochs["start"]).unique().to_list() == [10 * MINUTE]
    assert len({tuple(week) for week in gaps_by_week(epochs["start"])}) == 1
    assert (sleep["due"] - sleep["time"]).unique().to_list() == [DAY]
    assert ((sleep["woke"] - sleep["time"]).dt.total_minutes() == sleep["minutes"]).all()
    assert sleep["minutes"].is_null().to_list() == (sleep["woke"].dt.weekday() == 7).to_list()
    assert sleep.height == nights.height and not sleep["quality"].has_nulls()


def test_a_places_totals_are_those_of_its_released_stays(make_study, release):
    times = around(SPRING, "10m")
    is_out = times.dt.hour().is_between(8, 16).cast(pl.Float64)
    fixes = {"participant": "a", "time": times, "latitude": 43.7 + is_out / 50, "longitude": 10.4}
    _, read = release(make_study("Europe/Rome", location=fixes, battery=battery(times)))
    stays = read("stays").with_columns(length=(pl.col("end") - pl.col("start")).dt.total_seconds())
    assert read("places")["duration"].to_list() == [stays.filter(place=n)["length"].sum() for n in (0, 1)]
    is_sunday_morning = (pl.col("end").dt.weekday() == 7) & (pl.col("end").dt.hour() < 12)
    assert stays.select((pl.col("fixes").is_null() == is_sunday_morning).all()).item()


def test_a_time_that_stands_for_never_is_not_shifted(make_study, release):
    usage = {"participant": "a", "time": [SPRING] * 2, "app": "x", "last_used": [0, 1711000000000]}
    assert release(make_study(app_usage=usage))[1]("app_usage")["last_used"].null_count() == 1


@pytest.mark.parametrize("zone", ["Europe/Rome", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("extra", [None, 0], ids=["within the study", "with a time outside it"])
def test_looked_up_local_times_are_those_of_polars(zone, extra):
    first, last = 1_704_067_200_000, 1_735_689_600_000  # the year 2024
    quarter_hours = range(first, last, 900_000)
    instants = pl.Series("time", [*quarter_hours, *(time - 1 for time in quarter_hours), extra]).cast(TIME)
    expected = instants.dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.epoch("ms")
    changes = ClockChanges(Clock(zone), ["ann"], first, first, last)
    assert changes.local(zone, instants).equals(expected)
