from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.loading.participants.enrolment import first_steady_line

T, MINUTE, HOUR, DAY = 1709553600000, 60_000, 3_600_000, 86_400_000
YEAR, ROLLOVER = 365 * DAY, 1024 * 7 * DAY
AN_HOUR = [T + minute * MINUTE for minute in range(60)]


def log(times):
    return {"battery.csv": "".join(f"{time}\t0.5\t0\n" for time in times)}


def stored(lab, table="battery"):
    return [round(time.timestamp() * 1000) for (time,) in lab.rows(table, "time")]


@pytest.mark.parametrize("error", [3 * DAY, 40 * DAY, YEAR, 9 * YEAR, ROLLOVER])
@pytest.mark.parametrize("comes_first", [False, True])
def test_one_wrong_line_admits_no_old_call(error, comes_first, lab, write_upload):
    calls = {"calls.csv": f"{T - DAY}\ttrue\t3331234567\tx\n{T + MINUTE}\ttrue\t3331234567\tx\n"}
    uploads = (
        [log(AN_HOUR), log([T - error]) | calls] if comes_first else [log([T - error]), log(AN_HOUR) | calls]
    )
    for stamp, logs in enumerate(reversed(uploads)):
        write_upload(logs, "a", 1709600000 + stamp)
        lab.ingest("a,ann\n")
    assert stored(lab, "calls") == [T + MINUTE]
    assert stored(lab) == [T - error] * (error < YEAR) + AN_HOUR
    assert not list(lab.study.rglob("calls/*/*.parquet"))[1:]


@pytest.mark.parametrize(
    ("times", "first"),
    [
        ([0, HOUR], 0),
        ([0, DAY], 0),
        ([0, 5 * MINUTE, 3 * DAY, 4 * DAY], 0),
        ([0, 5 * MINUTE, 30 * DAY, 31 * DAY], 30 * DAY),
        ([0, HOUR, 30 * DAY, 31 * DAY], 0),
        ([0, 20 * MINUTE, 30 * DAY], 0),
        ([0, 9 * DAY, 20 * DAY, 21 * DAY], 20 * DAY),
    ],
)
def test_steady_logging_starts_an_enrolment(times, first):
    assert first_steady_line(np.array(times)) == first


def test_a_rollover_is_set_aside_even_if_it_is_most_of_the_data(lab, write_upload):
    fixes = "".join(f"ann,{T - ROLLOVER + day * DAY},45,9\n" for day in range(90))
    assert lab.load("location", "participant,time,lat,lon\n" + fixes).kept == 90
    write_upload(log(AN_HOUR), "a")
    assert "wrong clock" in str(lab.ingest("a,ann\n"))
    assert (stored(lab, "location"), stored(lab)) == ([], AN_HOUR)
    assert mdf.info(lab.study)["lines"] == {"kept": 60, "duplicate": 0, "set_aside": 90}
    mdf.remove(lab.study, "a_1522141200.zip")
    assert len(stored(lab, "location")) == 90


def test_the_summary_gives_the_line_with_the_wrong_clock(lab, write_upload):
    write_upload(log([*AN_HOUR[:9], T - 20 * YEAR, *AN_HOUR[9:]]), "a")
    summary = lab.ingest()
    assert (summary.kept, summary.losses.select("line", "lines").rows()) == (60, [(10, 1)])


def test_a_study_from_2002_and_a_second_wave_are_kept(lab, write_upload):
    times = [time - back for back in (22 * YEAR, 19 * YEAR) for time in AN_HOUR]
    write_upload(log(times), "a")
    lab.ingest()
    assert stored(lab) == times


def test_dates_of_birth_are_kept(lab, write_upload):
    write_upload(log(AN_HOUR), "a")
    lab.ingest("a,ann\n", timezone="UTC")
    lab.load("people", "participant,born\nann,1965-05-17\n", privacy={"born": "time"})
    frame = pl.DataFrame({"participant": ["ann"], "date": date(1965, 5, 17), "weight": 3.4})
    mdf.import_table("births", frame, lab.study, privacy={"weight": "measure"})
    assert lab.rows("people", "born") == lab.rows("births", "time") == [(datetime(1965, 5, 17, tzinfo=UTC),)]


def test_an_answer_from_decades_before_the_others_is_set_aside(lab):
    text = "participant,time,score\nann,2001-01-01,1\nann,2019-03-04,2\nann,2024-03-04,3\n"
    assert lab.load("mood", text, privacy={"score": "measure"}, timezone="UTC").set_aside == 1
    assert lab.rows("mood", "score") == [(2,), (3,)]


def test_a_fix_whose_own_time_rolled_over_keeps_its_line(lab, write_upload):
    write_upload({"location.csv": f"{T}\t45\t9\t0\t9\t0\t0\t{T - ROLLOVER}\n"})
    lab.ingest()
    assert lab.rows("location", "latitude", "fix_time") == [(45, None)]
