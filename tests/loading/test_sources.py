"""Listing sources, removing them, and imports that contradict each other."""

import json

import polars as pl
import pytest

import mdf
from mdf.study.logs.stated import declared_styles

T, MINUTE = 1709553600000, 60_000
HEADER = "participant,time,score\n"
MEASURE = {"privacy": {"*": "measure"}, "timezone": "UTC"}


def battery(*minutes):
    return {"battery.csv": "".join(f"{T + minute * MINUTE}\t0.5\t0\n" for minute in minutes)}


def test_a_row_stays_until_its_last_source_is_removed(lab, write_upload):
    first, second = (
        write_upload(battery(0, 1, 2), "a", 1709600000),
        write_upload(battery(2, 3), "a", 1709700000),
    )
    lab.ingest("a,ann\n")
    assert mdf.sources(lab.study).select("name", "rows").rows() == [(first.name, 3), (second.name, 2)]
    assert mdf.remove(lab.study, first).rows == {"battery": 2}
    assert [time.minute for (time,) in lab.rows("battery", "time")] == [2, 3]
    mdf.remove(lab.study, mdf.sources(lab.study)["id"][0][:8])
    assert mdf.open(lab.study).participants == [] and sum(mdf.info(lab.study)["lines"].values()) == 0


def test_removing_one_copy_of_a_call_shows_the_other(lab, write_upload):
    live = write_upload({"calls.csv": f"{T + MINUTE}\ttrue\t3331234567\tx\n"}, "old", 1709600000)
    write_upload(battery(0) | {"calls.csv": f"{T + MINUTE}\tfalse\t3331234567\tx\n"}, "new", 1709700000)
    lab.ingest("old,ann\nnew,ann\n")
    assert lab.rows("calls", "incoming") == [(True,)]
    mdf.remove(lab.study, live.name)
    assert lab.rows("calls", "incoming") == [(False,)]


def test_remove_asks_first_and_rebuilds_what_was_derived(lab, write_upload, cli, monkeypatch):
    write_upload({"running_apps.csv": f"{T}\tcom.a\n"}, "a")
    write_upload(battery(0), "b")
    lab.ingest("a,ann\nb,bob\n")
    before = lab.bytes()
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    declined = cli("remove", lab.study, "a_1522141200.zip")
    assert declined.code == 1 and "running_apps 1" in declined.out and lab.bytes() == before
    assert cli("remove", lab.study, "a_1522141200.zip", "--yes").code == 0
    assert mdf.open(lab.study).participants == ["bob"]
    assert "Did you mean 'b_1522141200.zip'" in cli("remove", lab.study, "b_1522141201.zip").err
    assert [one["rows"] for one in json.loads(cli("sources", lab.study, "--json").out)["sources"]] == [1]
    assert "b_1522141200.zip" in cli("sources", lab.study).out


def test_a_folder_stands_for_its_files(lab, tmp_path):
    for name in ("wrong/a.csv", "wrong/b.csv", "right/c.csv"):
        lab.write(name, f"timestamp,device_id,screen_status\n{T},{name[-5]},1\n")
    lab.ingest(sources=[tmp_path / "wrong", tmp_path / "right"], format="aware")
    assert mdf.remove(lab.study, tmp_path / "wrong").rows == {"display": 2}
    assert mdf.sources(lab.study)["name"].to_list() == ["right/c.csv"]


def test_an_export_that_grows_is_one_source(lab):
    for times in ([T], [T, T + 1]):
        file = lab.write(
            "screen.csv", "timestamp,device_id,screen_status\n" + "".join(f"{t},a,1\n" for t in times)
        )
        lab.ingest(sources=file, format="aware")
    assert mdf.sources(lab.study)["rows"].to_list() == [2]
    assert mdf.info(lab.study)["lines"] == {"kept": 2, "duplicate": 0, "set_aside": 0}


def test_a_corrected_answer_is_refused_until_the_user_chooses(lab, cli):
    lab.load("mood", HEADER + "ann,2024-03-04,51\nbob,2024-03-04,7\n", **MEASURE)
    file, before = lab.write("mood.csv", HEADER + "bob,2024-03-04,7\nann,2024-03-04,15\n"), lab.bytes()
    refused = cli("import", "mood", file, "--study", lab.study)
    assert "mood.csv, line 3" in refused.err and "another score for 'ann' at 2024-03-04" in refused.err
    assert refused.code == 1 and lab.bytes() == before
    assert (
        "Replaced by a later import: 1 row"
        in cli("import", "mood", file, "--study", lab.study, "--replace").out
    )
    assert lab.rows("mood", "score") == [(15,), (7,)]
    assert cli("import", "mood", file, "--study", lab.study).code == 0
    with pytest.raises(mdf.MdfError, match="stands for 2 sources"):
        mdf.remove(lab.study, file)
    for source in mdf.sources(lab.study)["id"][1:]:
        mdf.remove(lab.study, source)
    assert lab.rows("mood", "score") == [(51,), (7,)]
    cli("import", "mood", file, "--study", lab.study, "--add")
    assert sorted(lab.rows("mood", "score")) == [(7,), (15,), (51,)]


@pytest.mark.parametrize(
    ("table", "header", "first", "contradiction", "addition"),
    [
        ("battery", "participant,time,level", f"a,{T},0.5", f"a,{T},0.6", f"a,{T + 1},0.6"),
        ("wifi_scans", "participant,time,bssid,rssi", f"a,{T},x,-50", f"a,{T},x,-60", f"a,{T},y,-60"),
        ("edges", "participant,other,weight", "a,b,1", "a,b,2", "a,c,2"),
        (
            "labels",
            "participant,start,end,label",
            f"a,{T},{T + 9},home",
            f"a,{T},{T + 9},gym",
            f"b,{T},{T + 9},gym",
        ),
        ("baseline", "participant,age", "a,21", "a,12", "b,12"),
        ("baseline", "participant,age", "a,21", "a,", "b,"),
    ],
)
def test_any_table_can_be_contradicted(table, header, first, contradiction, addition, lab):
    lab.load(table, f"{header}\n{first}\n", **(MEASURE if table == "baseline" else {}))
    assert lab.load(table, f"{header}\n{addition}\n").kept == 1
    with pytest.raises(mdf.MdfError, match='on_conflict="replace"'):
        lab.load(table, f"{header}\n{contradiction}\n")
    lab.load(table, f"{header}\n{contradiction}\n", on_conflict="replace")
    assert len(lab.rows(table, "participant")) == 2


def test_further_columns_come_and_go_with_their_file(lab):
    lab.load("mood", HEADER + "ann,2024-03-04,5\n", "first.csv", **MEASURE)
    lab.load("mood", "participant,time,score,sleep\nann,2024-03-04,5,8\n", "second.csv", **MEASURE)
    assert lab.rows("mood", "score", "sleep") == [(5, 8)]
    mdf.remove(lab.study, "second.csv")
    assert mdf.open(lab.study).table("mood").collect().drop("time").rows() == [("ann", 5)]
    mdf.remove(lab.study, "first.csv")
    assert mdf.open(lab.study).manifest.declared == {}


def test_a_frame_is_known_by_its_content(lab):
    for level in (0.5, 0.5, 0.25):
        mdf.import_table(
            "battery", pl.DataFrame({"participant": [str(level)], "time": T, "level": level}), lab.study
        )
    assert mdf.sources(lab.study).select("path", "rows").rows() == [(None, 1), (None, 1)]


def test_a_stated_logging_style_comes_and_goes_with_its_source(lab):
    lab.load("battery", f"participant,time,level\nann,{T},0.5\n", logging="change")
    assert declared_styles(mdf.open(lab.study), "battery").rows() == [("ann", None, "change")]
    mdf.release(lab.study, public := lab.study.with_name("public"))
    assert declared_styles(mdf.open(public), "battery")["style"].to_list() == ["change"]
    lab.load("battery", f"participant,time,level\nann,{T + MINUTE},0.5\n", "more.csv")
    mdf.remove(lab.study, "battery.csv")
    assert declared_styles(mdf.open(lab.study), "battery").rows() == []


def test_no_output_replaces_a_file_that_the_study_was_loaded_from(lab, write_upload, cli, tmp_path):
    upload = write_upload(battery(0, 1), "a")
    lab.ingest("a,ann\n")
    lab.load("mood", HEADER + "ann,2024-03-04,5\n", **MEASURE)
    (link := tmp_path / "link.csv").symlink_to(tmp_path / "mood.csv")
    commands = [
        ("export", lab.study, "roster", "--out", tmp_path / "roster.csv"),
        ("features", lab.study, "--out", link),
        ("context", lab.study, "--out", tmp_path / "mood.csv"),
        ("graph", lab.study, "--out", tmp_path / "mood.csv"),
        ("bench", "links", lab.study, "--predictions", tmp_path / "mood.csv"),
        ("train", "links", lab.study, "--out", upload),
        ("report", lab.study, "--out", upload),
    ]
    assert [command[0] for command in commands if "was loaded from" not in cli(*command).err] == []


@pytest.mark.parametrize(
    "log",
    [
        {"installed_apps.csv": (f"{T}" + "\ta" * 100_000 + "\n") * 21},
        {"motion_sensors.csv": "\n" * 300_000},
        {"audio.csv": "\n" * 1_100_000, "weather.csv": "\n" * 1_100_000},
        {"battery.csv": "\n" * 2_000_001},
    ],
)
def test_an_upload_that_expands_past_the_limit_spares_the_others(log, lab, write_upload):
    write_upload(battery(0), "a")
    write_upload(log | {"display.csv": f"{T}\t2\t0\n"}, "b")
    summary = lab.ingest()
    assert (summary.kept, set(summary.losses["reason"])) == (2, {"over 2,000,000 lines and scan items"})


def test_a_flood_of_bad_lines_is_summed_up(lab, write_upload):
    write_upload({"battery.csv": battery(0)["battery.csv"] + "\nx\n" * 100_000}, "a")
    summary = lab.ingest()
    assert (summary.set_aside, summary.ledger.height) == (200_000, 1 + 100_000 + 2)


def test_lines_with_no_device_are_no_reason_to_read_a_file_again(lab):
    file = lab.write("screen.csv", f"timestamp,device_id,screen_status\n{T},a,1\n{T},0,1\n")
    summary = lab.ingest(sources=file, format="aware")
    assert (summary.kept, summary.set_aside, summary.notes) == (1, 1, [])


def test_a_file_that_is_imported_again_in_another_zone_is_not_stored_twice(lab):
    text = HEADER + "ann,2024-03-04 10:00,5\n"
    lab.load("mood", text, **MEASURE)
    with pytest.raises(mdf.MdfError, match="before with another timezone"):
        lab.load("mood", text, timezone="Europe/Rome")
    lab.load("mood", text, timezone="Europe/Rome", on_conflict="replace")
    assert [time.hour for (time,) in lab.rows("mood", "time")] == [9] and mdf.sources(lab.study).height == 1
