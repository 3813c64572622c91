"""Joins to answers, the user's own features, the command and the examples."""

import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mdf
from mdf.features.declaration import feature
from mdf.features.reference import reference

ROOT = Path(__file__).parents[2]
MIDNIGHT = datetime(2023, 12, 31, 23, tzinfo=UTC)  # in Rome


def at(*minutes):
    return [MIDNIGHT + timedelta(minutes=minute) for minute in minutes]


@pytest.fixture
def study(make_study):
    return make_study(
        "Europe/Rome",
        battery={"participant": "ann", "time": at(*range(1440)), "level": [0.1] * 30 + [0.9] * 1410},
        display={"participant": "ann", "time": at(530, 545, 595, 620), "state": ["on", "off"] * 2},
        app_events={"participant": "ann", "time": at(30, 540, 599, 600), "app": "com.whatsapp"},
    )


def test_each_answer_gets_the_window_before_it(study):
    answers = pl.DataFrame({"participant": ["ann", "ann", "bob", "ann"], "time": at(900, 600, 600, 600)})
    with pytest.warns(UserWarning, match="no data, such as 'bob'"):
        found = mdf.join_features(study, answers.with_row_index("answer"), "1h", sensors="screen,apps")
    assert found.select("answer", "screen_minutes", "apps_uses", "apps_first_use").rows() == [
        (0, 0, 0, None),
        (1, 10, 2, 9),
        (2, None, None, None),
        (3, 10, 2, 9),
    ]
    around = mdf.join_features(study, answers[1], "1h", after="30m", sensors="screen")
    assert around.select("window_start", "window_end", "screen_minutes").row(0) == (*at(540, 630), 30)
    assert mdf.join_features(study, answers.clear(), sensors="screen").columns == around.columns


@pytest.mark.parametrize("limit", ["features.outcomes.LARGE_BATCH_ROWS", "study.timeline.LONG_RUN"])
def test_an_answer_does_not_depend_on_the_others(simulated, monkeypatch, limit):
    answers = simulated.study.table("app_events").select("participant", "time").collect().sample(4, seed=0)
    together = mdf.join_features(simulated.study, answers, "6h")
    monkeypatch.setattr(f"mdf.{limit}", 1)
    assert_frame_equal(mdf.join_features(simulated.study, answers, "6h"), together)


def test_a_home_is_known_only_from_earlier_nights(make_study):
    study = make_study(
        location={"participant": "ann", "time": at(*range(60, 7200, 10)), "latitude": 45.0, "longitude": 9.0}
    )
    mdf.find_places(study)
    answers = pl.DataFrame({"participant": "ann", "time": at(1005, 6005)})
    found = mdf.join_features(study, answers, "1h", sensors="location")
    assert found["location_home_minutes"].to_list() == [None, 55]  # up to the last fix


def test_an_answer_with_no_offset_is_in_the_participants_zone(make_study):
    zones = {"participant": ["ann"], "start": at(0), "zone": ["Asia/Tokyo"]}
    study = make_study(
        "Europe/Rome", battery={"participant": "ann", "time": at(0), "level": 0.5}, timezones=zones
    )
    answers = pl.DataFrame({"participant": "ann", "time": ["2024-01-01 10:00", "2024-01-01 10:00+01:00"]})
    assert mdf.join_features(study, answers, sensors="battery")["window_end"].to_list() == at(120, 600)


def test_the_command_joins_a_file_in_local_time(study, cli, tmp_path):
    (tmp_path / "a.csv").write_text("Participant;Time;mood;code\nann;2024-01-01 10:00;3;007\n")
    out = tmp_path / "out.parquet"
    assert cli("features", study.path, "--join", tmp_path / "a.csv", "--window", "1h", "--out", out).code == 0
    assert pl.read_parquet(out).select("mood", "code", "screen_minutes").rows() == [(3, "007", 10)]


def test_the_command_writes_segments_and_own_features(study, cli, tmp_path):
    own = ("--custom", ROOT / "examples" / "custom_feature.py")
    result = cli("features", study.path, "--segment", "day,morning", *own, "--out", tmp_path / "f.csv")
    assert "Wrote 2 rows" in result.out
    found = pl.read_csv(tmp_path / "f.csv")
    assert found.select(
        "segment", "start", "screen_minutes", "low_battery_minutes", "late_app_uses"
    ).rows() == [
        ("day", "2024-01-01T00:00:00.000+01:00", 40, 30, 1),
        ("morning", "2024-01-01T06:00:00.000+01:00", 40, 0, 0),
    ]
    assert found["location_distance"].count() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--window", "1h"], "need --join"),
        (["--join", "battery", "--segment", "day"], "Drop --segment"),
        (["--join", "survey"], "no table 'survey'"),
        (["--join", "survey.csv"], "does not exist"),
        (["--apps", "com.whatsap"], "Did you mean 'com.whatsapp'"),
        (["--custom", "none.py"], "No such file"),
    ],
)
def test_the_commands_mistakes(study, cli, tmp_path, arguments, message):
    result = cli("features", study.path, *arguments, "--out", tmp_path / "f.csv")
    assert result.code and message in result.err and not (tmp_path / "f.csv").exists()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (pl.col("levl").sum(), "Did you mean 'level'"),
        (pl.col("level"), "one value"),
        (3, "polars expression"),
    ],
)
def test_a_faulty_feature_is_named(study, value, message):
    with pytest.raises(mdf.MdfError, match=message):
        mdf.compute_features(study, custom=[feature("battery")(lambda: value)])


def test_the_custom_feature_example(study, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", str(study.path)])
    runpy.run_path(str(ROOT / "examples" / "custom_feature.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1:] == ["ann,2024-01-01,30.0,1"]


def test_the_survey_example(study, monkeypatch, tmp_path):
    (tmp_path / "a.csv").write_text("participant,time,stress\nann,2024-01-01 12:00,4\n")
    monkeypatch.setattr(
        "sys.argv", ["", str(study.path), str(tmp_path / "a.csv"), str(tmp_path / "o.parquet")]
    )
    runpy.run_path(str(ROOT / "examples" / "survey_join.py"))
    assert pl.read_parquet(tmp_path / "o.parquet").select("stress", "screen_minutes").rows() == [(4, 30)]


def test_studentlife(studentlife):
    days = mdf.compute_features(studentlife)
    assert days["participant"].n_unique() == 36
    assert not days.select("participant", "date").is_duplicated().any()
    assert days["apps_uses"].sum() == studentlife.table("app_events").select(pl.len()).collect().item()
    assert days["screen_minutes"].count() == 0
    assert days["location_home_minutes"].max() <= 1440
    assert days["location_home_minutes"].median() > 6 * 60  # people sleep


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "feature-reference.md").read_text("utf-8") == reference()
