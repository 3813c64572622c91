from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mdf
from mdf.study import output
from mdf.study.clock import Clock
from mdf.study.output import write_frame

NOON = datetime(2018, 3, 14, 12, tzinfo=UTC)


def test_offsets_follow_each_participant(make_study, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "CSV_BATCH_CELLS", 12)
    later = NOON + timedelta(days=1)
    study = make_study(
        None,
        location={
            "participant": ["a", "a", "b"],
            "time": [NOON, later, NOON],
            "fix_time": [None, NOON, None],
        },
        timezones={"participant": "a", "start": [NOON, later], "zone": ["Asia/Kolkata", "America/St_Johns"]},
    )
    assert mdf.export(study, "location", tmp_path / "out.csv") == 3
    assert pl.read_csv(tmp_path / "out.csv").select("time", "fix_time").rows() == [
        ("2018-03-14T17:30:00.000+05:30", None),
        ("2018-03-15T09:30:00.000-02:30", "2018-03-14T17:30:00.000+05:30"),
        ("2018-03-14T12:00:00.000+00:00", None),
    ]


def test_formulas_stay_text_and_import_back(tmp_path):
    apps = ["=1+1", "+a", "-a", "@a", "'=a", "'a", "a=b"]
    write_frame(pl.DataFrame({"app": apps, "participant": "a", "time": NOON, "=n": -1}), tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written["app"].to_list() == ["'=1+1", "'+a", "'-a", "'@a", "''=a", "'a", "a=b"]
    assert written["'=n"][0] == -1
    mdf.import_table("app_events", tmp_path / "out.csv", tmp_path / "study")
    assert mdf.open(tmp_path / "study").table("app_events").collect()["app"].to_list() == apps


def test_other_types(tmp_path):
    frame = pl.DataFrame({"at": [NOON], "on": True, "for": timedelta(minutes=1), "mean": float("nan")})
    write_frame(frame, tmp_path / "out.CSV", Clock("Europe/Rome"))
    assert (tmp_path / "out.CSV").read_text() == "at,on,for,mean\n2018-03-14T13:00:00.000+01:00,true,60.0,\n"


def test_an_empty_table_keeps_its_header(make_study, tmp_path):
    assert mdf.export(make_study(), "battery", tmp_path / "out.csv") == 0
    assert (tmp_path / "out.csv").read_text() == "participant,time,level,plugged,charger,device\n"


def test_refused_destinations(make_study, tmp_path):
    study = make_study()
    (tmp_path / "link").symlink_to(study.path)
    for out, cause in [("link/new/a.parquet", "inside the study"), ("a.xlsx", r"\.csv or \.parquet")]:
        with pytest.raises(mdf.MdfError, match=cause):
            mdf.export(study, "battery", tmp_path / out)
    assert not (study.path / "new").exists()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(pl.exceptions.PolarsError):
        write_frame(pl.LazyFrame({"a": ["x"]}).cast(pl.Int64), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
