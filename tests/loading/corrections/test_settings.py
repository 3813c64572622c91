from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest

import mdf

T, MINUTE, HOUR, DAY = 1709553600000, 60_000, 3_600_000, 86_400_000  # noon UTC on 4 March 2024
MEASURE = {"privacy": {"score": "measure"}}


def battery(*days):
    return {
        "battery.csv": "".join(f"{T + int(day * DAY) + m * HOUR}\t0.5\t0\n" for day in days for m in (0, 1))
    }


def owners(lab, table="battery"):
    return dict(Counter(code for (code,) in lab.rows(table, "participant")))


def agree(cost):
    return True


def test_a_late_upload_brings_calls_back_and_leaves_imports_alone(lab, write_upload):
    write_upload(battery(5) | {"calls.csv": f"{T + DAY}\ttrue\t3331234567\tx\n"}, "a", 1710000000)
    lab.ingest("a,ann\n")
    lab.load("mood", "participant,time,score\nann,2024-03-09,1\n", **MEASURE)
    lab.load("location", f"device,time,lat,lon\na,{T + 6 * DAY},45,9\n")
    write_upload(battery(0), "a", 1709600000)
    lab.ingest()
    assert [len(lab.rows(table, "time")) for table in ("calls", "mood", "location", "battery")] == [
        1,
        1,
        1,
        4,
    ]
    assert mdf.info(lab.study)["lines"] == {"kept": 7, "duplicate": 0, "set_aside": 0}


def test_a_log_that_was_overwritten_keeps_its_rows_through_roster_edits(lab):
    for day in range(3):  # each version has the same size
        lab.write("uploads/phone/battery.csv", battery(day)["battery.csv"])
        lab.ingest("phone,ann\n")
    lab.ingest("phone,ann,,2024-06-30\n")
    summary = lab.ingest("phone,ann,,2024-03-04\nphone,bob,2024-03-05\n")
    assert owners(lab) == {"ann": 2, "bob": 4}
    assert "Moved 4 rows (battery 4) from 'ann' to 'bob'" in str(summary)


def test_rows_that_could_be_read_again_go_with_a_word_and_come_back(lab, write_upload):
    write_upload(battery(0, 1, 2), "a")
    lab.ingest("a,ann\n")
    assert "Removed 4 rows (battery 4) of ann, as they are from after" in str(
        lab.ingest("a,ann,,2024-03-04\n")
    )
    assert lab.rows("ledger", "line", "lines", "outcome") == [(1, 2, "kept"), (3, 4, "set_aside")]
    assert not (lab.study / ".held").exists()
    lab.ingest("a,ann,,2024-03-05\n", sources=[])
    assert owners(lab) == {"ann": 4}
    assert mdf.info(lab.study)["lines"] == {"kept": 4, "duplicate": 0, "set_aside": 2}


def test_rows_that_could_not_be_read_again_go_only_with_agreement(lab, write_upload, cli):
    upload = write_upload(battery(0, 1), "a")
    lab.ingest("a,ann\n")
    write_upload(battery(8, 9), "a").rename(upload)  # the same name and size
    before, shown = lab.bytes(), []
    for confirm in (None, lambda cost: shown.append(cost)):
        with pytest.raises(mdf.MdfError, match="Nothing was changed"):
            lab.ingest("a,ann,2024-03-05\n", sources=[], confirm=confirm)
    assert lab.bytes() == before and "2 rows (battery 2) of ann" in shown[0] and upload.name in shown[0]
    command = "ingest", "--study", lab.study, "--roster", lab.study.with_name("roster.csv")
    assert cli(*command).code == 1 and cli(*command, "--yes").code == 0
    assert owners(lab) == {"ann": 2}


def test_wider_dates_wait_for_the_file_that_holds_the_lines(lab, write_upload, tmp_path):
    upload = write_upload(battery(0, 1), "a")
    lab.ingest("a,ann,2024-03-05\n")
    upload.rename(moved := tmp_path / upload.name)
    lab.ingest("a,ann,2024-03-05,2024-04-01\n")  # admits no line that was set aside
    with pytest.raises(mdf.MdfError, match="would have to be read again"):
        lab.ingest("a,ann\n")
    lab.ingest("a,ann\n", confirm=agree)
    lab.ingest("a,ann\n", sources=[])
    assert owners(lab) == {"ann": 2} and "read again when it is back" in mdf.sources(lab.study)["note"][0]
    lab.ingest(sources=moved)
    assert owners(lab) == {"ann": 4}


def test_an_incomplete_roster_costs_nothing(lab, write_upload, contents):
    uploads = [write_upload(battery(0), install) for install in "ab"]
    lab.ingest("a,ann\nb,bob\n")
    before = contents(lab.study)
    assert "held back" in str(lab.ingest("a,ann\n"))
    assert mdf.open(lab.study).participants == ["ann"]
    uploads[1].unlink()
    lab.ingest("a,ann\nb,bob\n")
    assert contents(lab.study) == before
    with pytest.raises(mdf.MdfError, match="could not be read again"):
        lab.ingest("a,ann\n")


def test_the_held_rows_of_someone_who_withdraws_go_too(lab, write_upload, decoded):
    for install in ("phonea", "phoneb"):
        write_upload(battery(0), install)
    lab.ingest("phonea,ann\nphoneb,robert\n")
    lab.ingest("phonea,ann\n")
    assert mdf.withdraw(lab.study, "robert").own_rows == {"battery": 2, "roster": 1}
    assert "robert" not in decoded(lab.study) and "phoneb" not in decoded(lab.study)
    lab.ingest("phonea,ann\nphoneb,rob\n")
    assert owners(lab) == {"ann": 2}


def test_a_device_that_joins_the_roster_is_read_from_a_shared_export(lab):
    lab.write("aware/screen.csv", f"timestamp,device_id,screen_status\n{T},a,1\n{T},b,1\n")
    lab.ingest("a,ann\n", sources=lab.study.with_name("aware"), format="aware")
    lab.ingest("a,ann\nb,bob\n", sources=[])
    assert owners(lab, "display") == {"ann": 1, "bob": 1}


def test_a_renamed_code_takes_imports_and_releases_with_it(lab, write_upload, tmp_path, decoded):
    for install in "ab":
        write_upload(battery(0), install)
    lab.ingest("a,annalisa\nb,bob\n")
    lab.load("mood", "participant,time,score\nannalisa,2024-03-04,1\n", **MEASURE)
    lab.load("edges", "participant,other\nbob,annalisa\n")
    mdf.release(lab.study, tmp_path / "public")
    with pytest.raises(mdf.MdfError, match=r"rename 'annalisa' to 'P1'.* 2 rows \(edges 1, mood 1\)"):
        lab.ingest("a,P1\nb,bob\n")
    lab.ingest("a,P1\nb,bob\n", confirm=agree)
    lab.load("mood", "participant,time,score\nannalisa,2024-03-05,2\n")
    assert (owners(lab, "mood"), lab.rows("edges", "other")) == ({"P1": 2}, [("P1",)])
    with pytest.raises(mdf.MdfError, match="was the code of 'P1'"):
        lab.ingest("a,P1\nb,bob\nc,annalisa\n")
    assert mdf.withdraw(lab.study, "P1").releases == [str(tmp_path / "public")]
    assert "annalisa" not in decoded(lab.study)
    assert lab.load("mood", "participant,time,score\nannalisa,2024-03-06,2\n").kept == 0


def test_two_phones_that_were_mixed_up_leave_the_surveys_where_they_are(lab, write_upload):
    write_upload(battery(0), "a")
    write_upload(battery(0, 1), "b")
    lab.ingest("a,ann\nb,bob\n")
    lab.load("mood", "participant,time,score\nann,2024-03-04,1\n", **MEASURE)
    lab.ingest("a,bob\nb,ann\n")
    assert (owners(lab), owners(lab, "mood")) == ({"ann": 4, "bob": 2}, {"ann": 1})


def test_an_account_that_changes_hands_in_the_roster_takes_its_ties_along(lab, write_upload):
    write_upload(battery(0), "a")
    lab.ingest("a,ann\nb,bob,,,,fb.x\nc,cat\n")
    lab.load("friendships", "participant,other\nann,fb.x\n")
    lab.ingest("a,ann\nb,bob\nc,cat,,,,fb.x\n")
    assert lab.rows("friendships", "participant", "other") == [("ann", "cat")]


def test_a_corrected_zone_moves_local_times_with_no_file(lab, write_upload):
    write_upload(battery(0, 0.5), "a")  # 12:00 and 13:00 UTC, and 00:00 and 01:00 on the next day
    lab.ingest("a,ann,2024-03-04,2024-03-04\n")
    frame = pl.DataFrame({"participant": "ann", "score": [1]})
    mdf.import_table("local", frame.with_columns(time=datetime(2024, 3, 4, 9)), lab.study, **MEASURE)
    mdf.import_table("instant", frame.with_columns(time=T), lab.study, **MEASURE)
    mdf.import_table(
        "own", frame.with_columns(time=datetime(2024, 3, 4, 9)), lab.study, timezone="UTC", **MEASURE
    )
    lab.study.with_name("roster.csv").unlink()
    assert "local times of 1 row (local 1)" in str(lab.ingest(sources=[], timezone="America/New_York"))
    assert [lab.rows(table, "time")[0][0].hour for table in ("local", "instant", "own")] == [14, 12, 9]
    assert owners(lab) == {"ann": 4}


@pytest.mark.parametrize("time", ["2024-03-31 02:30", "2024-03-04 09:00\nann,2024-03-04T10:00Z"])
def test_a_zone_that_the_stored_times_cannot_follow_needs_the_file(time, lab, write_upload):
    write_upload(battery(0), "a")
    lab.ingest("a,ann\n")
    text = f"participant,time\nann,{time}\n".replace("ann,", "1,ann,").replace(
        "participant", "score,participant"
    )
    lab.load("mood", text, **MEASURE)
    lab.write("mood.csv", "overwritten")
    with pytest.raises(mdf.MdfError, match=r"mood\.csv.*the time zone was corrected"):
        lab.ingest(timezone="UTC")
    lab.write("mood.csv", text)
    lab.ingest(timezone="UTC")
    assert lab.rows("mood", "time")[0][0] == datetime.fromisoformat(time[:16]).replace(tzinfo=UTC)


def test_a_corrected_zone_corrects_the_phone_region_too(lab, write_upload):
    upload = write_upload(battery(0) | {"calls.csv": f"{T + MINUTE}\ttrue\t6035550110\tx\n"}, "a")
    lab.ingest("a,ann\nb,bob,,,(603) 555-0110\nc,cat,,,+16035550111\n")
    write_upload({"calls.csv": f"{T + 2 * MINUTE}\ttrue\t6035550111\tx\n"}, "a", 1710000000)
    lab.ingest()
    assert lab.rows("calls", "other") == [("bob",), (None,)]
    lab.ingest(timezone="America/New_York")
    assert lab.rows("calls", "other") == [("bob",), ("cat",)]
    upload.unlink()
    with pytest.raises(mdf.MdfError, match="US as the phone region"):
        lab.ingest(timezone="Europe/Rome")
    lab.ingest(timezone="Europe/Rome", phone_region="US")


def test_the_region_stays_once_it_alone_recognises_someone_who_withdrew(lab, write_upload):
    write_upload(battery(0), "a")
    lab.ingest("a,ann\nb,bob,,,333 1234567\n")
    mdf.withdraw(lab.study, "bob")
    with pytest.raises(mdf.MdfError, match="their calls would come back"):
        lab.ingest(phone_region="US", confirm=agree)


@pytest.mark.parametrize(
    ("format", "text", "table", "local"),
    [
        ("sociopatterns", "28800 492 938\n", "contacts", datetime(2013, 6, 24, 8)),
        ("copenhagen", "timestamp,caller,callee,duration\n28800,1,2,5\n", "calls", datetime(2014, 1, 5, 8)),
        ("tsinghua", "1 20160420081319 5 361 1\n", "app_events", datetime(2016, 4, 20, 8, 13, 19)),
    ],
)
def test_a_data_set_in_local_time_follows_a_corrected_zone(format, text, table, local, lab):
    lab.ingest(sources=lab.write("source.csv", text), format=format)
    lab.ingest(sources=[], timezone="Asia/Tokyo")
    study = mdf.open(lab.study)
    assert set(study.clock().local(study.table(table).collect())) == {local}


def test_a_sound_copy_of_a_damaged_zip_is_read(lab, write_upload):
    logs = battery(*range(20)) | {"display.csv": f"{T}\t2\t0\n"}
    content = bytearray((upload := write_upload(logs, "a")).read_bytes())
    content[60] ^= 0xFF
    upload.write_bytes(content)
    lab.ingest("a,ann\n")
    write_upload(logs, "a")
    lab.ingest()
    assert mdf.info(lab.study)["lines"] == {"kept": 41, "duplicate": 0, "set_aside": 0}


def test_an_import_under_a_code_that_was_replaced_asks_and_stays_out_after_a_withdrawal(lab, write_upload):
    write_upload(battery(0), "a")
    lab.ingest("a,annalisa\nb,bob\n")
    lab.ingest("a,P1\nb,bob\n")
    text = "participant,time,score\nannalisa,2024-03-04,1\n"
    with pytest.raises(mdf.MdfError, match="rename 'annalisa' to 'P1'"):
        lab.load("mood", text, **MEASURE)
    with pytest.raises(mdf.MdfError, match="now has 'P1'"):
        mdf.withdraw(lab.study, "annalisa")
    mdf.withdraw(lab.study, "P1")
    assert lab.load("mood", text, **MEASURE).kept == 0


def test_someone_who_was_dropped_can_return_under_a_new_code(lab, write_upload):
    write_upload(battery(0), "a")
    lab.ingest("a,ann\nb,bob\n")
    lab.load("mood", "participant,time,score\nann,2024-03-04,1\n", **MEASURE)
    lab.ingest("b,bob\n")
    lab.ingest("a,P1\nb,bob\n", confirm=agree)
    assert (owners(lab), owners(lab, "mood")) == ({"P1": 2}, {"P1": 1})


def test_someone_who_was_dropped_and_then_withdraws_leaves_others_calls(lab, write_upload, decoded):
    write_upload(battery(0) | {"calls.csv": f"{T + MINUTE}\ttrue\t3331234567\tx\n"}, "b")
    lab.ingest("a,annalisa,,,+393331234567\nb,bob\n")
    lab.load("edges", "participant,other\nbob,annalisa\n")
    lab.ingest("b,bob\n")
    assert mdf.withdraw(lab.study, "annalisa").imported == [str(lab.study.with_name("edges.csv"))]
    assert lab.rows("calls", "time") == [] and "annalisa" not in decoded(lab.study)


def test_a_roster_with_no_installs_does_not_replace_one_that_has_them(lab, write_upload):
    write_upload(battery(0), "a")
    lab.ingest("a,ann\n")
    with pytest.raises(mdf.MdfError, match="lists no install"):
        lab.ingest(",ann,,,+393331234567\n")


def test_files_are_found_after_they_move_alone_or_with_the_study(lab, write_upload, tmp_path, cli):
    write_upload(battery(0), "a")
    lab.ingest("a,ann\n")
    lab.load("location", f"device,time,lat,lon\nb,{T},45,9\nc,{T},45,9\na,{T},45,9\n")
    (tmp_path / "location.csv").rename(tmp_path / "uploads" / "fixes.csv")
    assert lab.ingest("a,ann\nb,bob\n").losses["reason"].to_list() == ["install is not in the roster"]
    (project := tmp_path / "project").mkdir()
    for name in ("study", "uploads", "roster.csv"):
        (tmp_path / name).rename(project / name)
    assert (
        "was loaded from" in cli("export", project / "study", "roster", "--out", project / "roster.csv").err
    )
    mdf.ingest(
        [], project / "study", roster=lab.write("new.csv", "device,participant\na,ann\nb,bob\nc,cat\n")
    )
    assert mdf.open(project / "study").participants == ["ann", "bob", "cat"]
