import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mdf
from mdf.schema import TABLES, Privacy

NOON = "2018-03-14T12:00:00Z"


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def load(tmp_path, study):
    def run(table, text, **options):
        (tmp_path / "in.csv").write_text(text.replace("NOON", NOON), encoding="utf-8")
        return mdf.import_table(table, tmp_path / "in.csv", study, **options)

    return run


def stored(study, table):
    return mdf.open(study).table(table).collect()


def test_every_line_is_accounted_for_and_a_second_import_adds_nothing(load, study):
    text = (
        "participant,time,lat,lon,accuracy,owner\n"
        "007,NOON,45,9,10,Ann\n007,NOON,45,9,10,Ann\n\n"
        "007,NOON,95,9,10,Ann\n007,1970-01-01T00:00Z,45,9,10,Ann\n"
        "NA,NOON,45,9,,Bob\nNA,NOON,46,9,far,Bob\n"
    )
    summary = load("location", text)
    assert (summary.kept, summary.duplicate, summary.set_aside, summary.to_dict()["nulled"]) == (3, 1, 2, 1)
    lost = summary.ledger.filter(outcome="set_aside").select("line", "reason")
    assert lost.rows() == [(5, "impossible coordinates"), (6, "impossible time")]
    assert "not stored: 'owner'" in str(summary) and "accuracy (1)" in str(summary)
    ledger = stored(study, "ledger")
    assert load("location", text).duplicate == 4
    assert stored(study, "location").select("participant", "accuracy").rows() == [
        *(("007", 10), ("NA", None), ("NA", None))
    ]
    assert_frame_equal(stored(study, "ledger"), ledger)


def test_identifiers_are_normalised_and_never_stored(load, study):
    text = "participant,time,number\na,NOON,+39 333 1234567\nb,NOON,3331234567\nc,NOON,NA\n"
    load("calls", text, timezone="Europe/Rome")
    first, second, third = stored(study, "calls")["number"]
    assert first == second and first.isalpha() and third is None


def test_the_study_zone_serves_and_is_not_replaced(load, study):
    load("battery", "participant,time,level\na,2018-03-14 13:00,1\n", timezone="Europe/Rome")
    load("battery", "participant,time,level\nb,2018-03-14 21:00,1\n", timezone="Asia/Tokyo")
    load("battery", "time,level\n2018-03-14 13:00,1\n", participant=7)
    assert stored(study, "battery")["time"].to_list() == [datetime.fromisoformat(NOON)] * 3


def test_the_repeated_hour_is_told_apart_by_line_order(study):
    instants = [datetime(2018, 10, 27, 22, tzinfo=UTC) + timedelta(minutes=20 * i) for i in range(15)]
    wall = [f"{at.astimezone(ZoneInfo('Europe/Rome')):%F %T}" for at in instants]
    frame = pl.DataFrame({"participant": "a", "time": wall, "level": 1})
    mdf.import_table("battery", frame, study, timezone="Europe/Rome")
    assert stored(study, "battery")["time"].to_list() == instants


def test_clock_changes_lose_no_row_in_any_order(load, study):
    times = ["10-28 02:30"] * 2 + ["03-25 03:00", "03-25 02:10", "03-25 02:40"]
    text = "participant,time,level\n" + "".join(f"a,2018-{time},1\n" for time in times)
    assert load("battery", text, timezone="Europe/Rome").kept == 5
    assert load("battery", text).kept == 0
    assert stored(study, "battery").height == 5


def test_app_events_are_used_as_given(load, study):
    load("app_events", "participant,time,app\na,NOON,x\na,NOON,x\na,NOON,NA\n")
    assert stored(study, "app_events")["app"].to_list() == ["x", "x", "NA"]


@pytest.mark.parametrize(
    ("table", "header", "values", "cause"),
    [
        ("battery", "level", ["80", "55", "20", "1"], "line 2.*out of range in 3 of 4.*Divide"),
        ("location", "latitude,longitude", ["139.71,35.61"], "swapped"),
        ("battery", "plugged", ["charging", "full"], "true or false.*ignore="),
        ("activity", "still", ["0.9", "0.4", "0.2", "1"], "whole numbers"),
        ("location", "lat,lon,fix_time", ["45,9,300"], "'fix_time' is impossible"),
        ("display", "state", ["locked"], r"off \(1\)"),
        ("battery", "charge", ["0.5"], "none of the values.*'charge'.*columns=..level.:"),
        ("battery", "level", [], "no lines of data"),
        ("contacts", "other", ["+39 333 1234567"], "stored in clear"),
        ("roster", "device", ["d"], "roster="),
        ("batery", "level", ["1"], "Did you mean 'battery'"),
    ],
)
def test_a_wrong_column_is_an_error_and_leaves_nothing(load, tmp_path, table, header, values, cause):
    with pytest.raises(mdf.MdfError, match=cause) as error:
        load(table, f"participant,time,{header}\n" + "".join(f"a,NOON,{value}\n" for value in values))
    assert "139.71" not in str(error.value) and "1234567" not in str(error.value)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_column_of_minus_one_is_unknown(load, study):
    load("location", "participant,time,latitude,longitude,speed\na,NOON,45,9,-1\n")
    assert stored(study, "location")["speed"].to_list() == [None]


def test_lines_that_would_contradict_the_study_are_set_aside(load, study):
    assert load("timezones", "participant,start,zone\na,NOON,asia/tokyo\nb,NOON,Mars\n").set_aside == 1
    assert stored(study, "timezones")["zone"].to_list() == ["Asia/Tokyo"]
    load("participants", "participant,group\na,NA\n")
    with pytest.raises(mdf.MdfError, match="another group for 'a'"):
        load("participants", "participant,group\na,EU\nb,EU\n")
    assert load("participants", "participant,group\nb,EU\nb,NA\n").set_aside == 1
    assert stored(study, "participants").rows() == [("a", "NA"), ("b", "EU")]
    assert load("contacts", "participant,time,other\na,NOON,a\na,NOON,b\n").set_aside == 1


def _example(column):
    if column.codes:
        return next(iter(column.codes.values()))
    if column.kind == "string":
        return {"zone": "Asia/Tokyo", "other": "b"}.get(column.name, '=a,"b"')
    number = column.valid[1] if column.valid else 0.1
    instant = datetime(2018, 10, 28, 1, 30, 0, 250000, tzinfo=UTC)
    return {"time": instant, "bool": False, "int": int(number)}.get(column.kind, float(number))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_exported_table_imports_back(make_study, tmp_path, study, suffix):
    names = ["location", "audio", "calls", "cells", "app_events", "labels", "environment", "participants"]
    rows = {name: {c.name: [_example(c)] for c in TABLES[name].columns} for name in names}
    rows["calls"]["number"] = [None]
    original = make_study("Europe/Rome", **rows)
    for name in names:
        mdf.export(original, name, tmp_path / f"out.{suffix}")
        mdf.import_table(name, tmp_path / f"out.{suffix}", study)
        kept = [c.name for c in TABLES[name].columns if c.privacy is not Privacy.IDENTIFIER]
        expected = TABLES[name].conform(pl.DataFrame(rows[name]))
        assert_frame_equal(stored(study, name).select(kept), expected.select(kept), check_exact=True)


def test_the_commands(cli, tmp_path, study):
    (tmp_path / "in.csv").write_text("who;when;level;plugged\n007;01/02/2018 10:00;0,5;maybe\n")
    command = ["import", "battery", tmp_path / "in.csv", "--study", study, "--timezone", "Europe/Rome"]
    command += ["--column", "participant=who", "--column", "time=when", "--ignore", "plugged"]
    refused = cli(*command)
    assert refused.code == 1 and "--date-order dmy" in refused.err
    assert json.loads(cli(*command, "--date-order", "dmy", "--json").out)["lines"]["kept"] == 1
    assert "Wrote 1 row " in cli("export", study, "battery", "--out", tmp_path / "out.csv").out
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "007,2018-02-01T10:00:00.000+01:00,0.5,,,"


def test_ubiqlog(data, study):
    events = mdf.import_table("app_events", data / "ubiqlog/app_events.csv.gz", study, timezone="UTC")
    assert events.kept == stored(study, "app_events").height == 155_245
    fixes = mdf.import_table("location", data / "ubiqlog/locations.csv.gz", study)
    assert fixes.kept + fixes.duplicate + fixes.set_aside == 460_446
    assert "impossible time" in fixes.losses["reason"]


def test_a_caller_s_code_outlives_the_number(load, study):
    load("calls", "participant,time,number,other\na,NOON,3331234567,b\nb,NOON,333,NA\n")
    assert stored(study, "calls")["other"].to_list() == ["b", None]


def test_lookalike_codes_are_kept_and_pointed_out(load):
    load("battery", "participant,time,level\n007,NOON,1\n")
    assert "different participants: '007', '7'" in str(load("battery", "participant,time,level\n7,NOON,1\n"))
