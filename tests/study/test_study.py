import json
from datetime import UTC, datetime, timedelta

import duckdb
import pandas as pd
import polars as pl
import pytest

import mdf
from mdf.schema import TABLES, Table
from mdf.study.clock import Clock
from mdf.study.derived.app_events import app_events
from mdf.study.derived.derivation import SIGNS_OF_LIFE
from mdf.study.logs.hindsight import SAMPLED
from mdf.study.writing.transaction import writing

AT = datetime(2018, 3, 27, 8, tzinfo=UTC)


def apps(*seconds, participant="ann"):
    times = [AT + timedelta(seconds=second) for second in seconds]
    return TABLES["running_apps"].conform(
        pl.DataFrame({"participant": participant, "time": times, "app": "a"})
    )


def test_any_participant_code_is_stored_and_read_by_other_tools(make_study):
    codes = ["ann", "Ann", "../x", "_a", ".b", "a=b", "*", "007", "nul"]
    study = make_study(running_apps=pl.concat(apps(0, participant=code) for code in codes))
    folder = study.path / "running_apps"
    assert study.participants == sorted(codes)
    assert len({path.name.lower() for path in folder.iterdir()}) == len(codes)
    assert sorted(pd.read_parquet(folder)["participant"]) == sorted(codes)
    assert duckdb.sql(f"select count(*) from '{folder}/*/*.parquet'").fetchall() == [(len(codes),)]
    assert study.table("running_apps", ["*"]).collect()["participant"].to_list() == ["*"]


def test_a_derived_table_follows_its_input_and_keeps_imported_rows(make_study):
    study = make_study(running_apps=apps(0), app_events=apps(0, participant="bea"))
    assert study.table("app_events").collect().height == 2
    with writing(study) as writer:
        writer.append("running_apps", apps(600))
    assert mdf.info(study)["out_of_date"] == ["app_events"]
    assert study.table("app_events").collect().height == 3
    assert mdf.info(study)["out_of_date"] == []


def test_an_app_counts_again_only_after_a_whole_window():
    every_minute = apps(*range(0, 720, 60))
    assert app_events(every_minute)["time"].to_list() == apps(0, 300, 600)["time"].to_list()
    assert app_events(apps(0, 299.9, 600)).height == 3


def test_mistakes_are_named(make_study, tmp_path):
    study = make_study(running_apps=apps(0))
    with pytest.raises(mdf.MdfError, match="Did you mean 'battery'"):
        study.table("batery")
    with pytest.raises(mdf.MdfError, match="is not a study"):
        mdf.open(tmp_path)
    (study.path / "manifest.json").write_text(json.dumps({"format_version": 99, "new": 1}))
    with pytest.raises(mdf.MdfError, match="Upgrade mdf"):
        mdf.open(study.path)


def test_declarations_survive_storage():
    assert [Table.from_json(json.loads(json.dumps(t.to_json()))) for t in TABLES.values()] == list(
        TABLES.values()
    )


def test_local_time_follows_the_traveller():
    flight = AT + timedelta(days=3)
    zones = pl.DataFrame(
        {"participant": "ann", "start": [AT, flight], "zone": ["Europe/Rome", "America/New_York"]}
    )
    rows = pl.DataFrame(
        {"participant": ["ann", "ann", "bea", "ann"], "time": [flight, AT, flight, AT - timedelta(1)]}
    )
    clock = Clock("Asia/Tokyo", zones)
    local = clock.local(rows)
    assert local.dt.hour().to_list() == [4, 10, 17, 10]
    assert clock.utc(rows.with_columns(local), "time").to_list() == rows["time"].to_list()
    with pytest.raises(mdf.MdfError, match="no time zone"):
        Clock(None, zones).local(rows)


def test_wall_times_at_the_clock_changes():
    wall = pl.DataFrame({"time": [datetime(2018, 3, 25, 2, 30), datetime(2018, 10, 28, 2, 30)]})
    expected = [datetime(2018, 3, 25, 1, tzinfo=UTC), datetime(2018, 10, 28, 0, 30, tzinfo=UTC)]
    assert Clock("Europe/Rome").utc(wall, "time").to_list() == expected


def test_a_table_of_nobodys_rows_is_the_same_for_everyone(make_study):
    study = make_study(app_categories={"app": ["a.b"], "category": ["games"]})
    assert study.table("app_categories", ["ann"]).collect().height == 1


def test_rows_merge_alike_when_owners_go_in_groups(tmp_path, monkeypatch):
    monkeypatch.setattr("mdf.study.writing.writer.LARGE_BATCH_ROWS", 2)

    def add(people, seconds):
        rows = pl.DataFrame({"participant": list(people), "time": [1_522_137_600 + s for s in seconds]})
        return mdf.import_table("battery", rows.with_columns(level=0.5), tmp_path / "study")

    add("aabbcc", [0, 1, 0, 1, 0, 1])
    summary = add("cdabca", [2, 0, 1, 0, 1, 5])
    assert (summary.kept, summary.duplicate) == (3, 3)
    stored = mdf.open(tmp_path / "study").table("battery").collect()
    assert stored.select("participant", pl.col("time").dt.second()).rows() == list(
        zip("aaabbcccd", [0, 1, 5, 0, 1, 0, 1, 2, 0], strict=True)
    )


def test_every_sampled_sensor_is_a_sign_of_life():
    assert set(SAMPLED) < set(SIGNS_OF_LIFE)
