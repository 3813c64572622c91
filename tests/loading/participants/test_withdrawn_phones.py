"""Withdrawal, and the corrections that follow it."""

import hashlib
from collections import Counter

import pytest

import mdf

T, HOUR, DAY = 1709553600000, 3_600_000, 86_400_000  # noon UTC on 4 March 2024
MAC, OTHER_MAC = "00:00:5e:00:53:01", "00:00:5e:00:53:09"


def on(day):
    time = T + day * DAY
    return {
        "battery.csv": f"{time}\t0.5\t0\n{time + HOUR}\t0.5\t0\n",
        "hardware_info.csv": f"{time}\tid\t\t\t{MAC}\tacme\tA1\t\t\n",
    }


def sightings(*days):
    return {"bt_scan.csv": "".join(f"{T + day * DAY}\tx,{MAC},512,-60\n" for day in days)}


def owners(lab):
    return dict(Counter(code for (code,) in lab.rows("battery", "participant")))


@pytest.mark.parametrize("her_line", ["used,ann,,2024-03-05\n", ""])
def test_the_next_holder_of_a_phone_is_read_and_seen(her_line, lab, write_upload):
    write_upload(on(0), "used", 1709600000)
    write_upload(sightings(0, 8), "b")
    lab.ingest("used,ann\nb,bob\n")
    mdf.withdraw(lab.study, "ann")
    write_upload(on(8), "used", 1710300000)
    assert "If the phone has a new holder" in str(lab.ingest())
    summary = lab.ingest(her_line + "used,cat,2024-03-10\nb,bob\n")
    assert "1 upload of people who withdrew, such as used_1709600000.zip" in str(summary)
    assert owners(lab) == {"cat": 2}
    assert [(time.day, other) for time, other in lab.rows("contacts", "time", "other")] == [(12, "cat")]
    assert [address is None for (address,) in lab.rows("bluetooth_scans", "address")] == [True, False]
    assert "used_1709600000.zip" not in mdf.sources(lab.study)["name"]


@pytest.mark.parametrize("line", ["used,P1\n", "used,P1,2024-03-01\n"])
def test_a_new_code_does_not_bring_them_back(line, lab, write_upload):
    write_upload(on(0) | {"display.csv": f"{T + 9 * DAY}\t2\t0\n"}, "used")
    lab.ingest("used,ann\n")
    mdf.withdraw(lab.study, "ann")
    assert "withdraw that code too" in str(lab.ingest(line))
    assert mdf.open(lab.study).participants == []
    assert mdf.withdraw(lab.study, "P1").done


def test_a_study_whose_only_participant_withdrew_still_follows_its_roster(lab, write_upload):
    write_upload(on(0), "a")
    write_upload(sightings(0), "unlisted")
    lab.ingest("a,ann\n")
    mdf.withdraw(lab.study, "ann")
    lab.ingest()
    assert mdf.open(lab.study).participants == []


def test_only_uploads_that_hold_nothing_else_are_marked_for_deletion(lab, write_upload):
    both = {"battery.csv": on(1)["battery.csv"] + on(7)["battery.csv"]}
    hers, shared, _ = (
        write_upload(logs, "used", 1709600000 + n) for n, logs in enumerate([on(0), both, on(8)])
    )
    lab.ingest("used,ann,,2024-03-05\nused,cat,2024-03-10\n")
    result = mdf.withdraw(lab.study, "ann")
    assert (result.uploads, result.imported, owners(lab)) == ([str(hers)], [str(shared)], {"cat": 4})


def test_a_hardware_log_that_arrives_after_the_withdrawal_shows_their_sightings(lab, write_upload):
    write_upload(sightings(0), "b")
    lab.ingest("a,ann\nb,bob\n")
    mdf.withdraw(lab.study, "ann")
    write_upload(on(0), "a")
    lab.ingest()
    assert lab.rows("bluetooth_scans", "address") == [(None,)]


@pytest.mark.parametrize("spelling", ["+393470000001", "3470000001", "00393470000001", "347 000 0001"])
@pytest.mark.parametrize("table", ["calls", "sms"])
def test_awares_hashed_numbers_are_recognised(spelling, table, lab):
    columns, values = ("call_type,call_duration", "1,30") if table == "calls" else ("message_type", "1")
    hashes = [hashlib.sha1(number.encode()).hexdigest() for number in (spelling, "+393470000002")]
    lines = "".join(f"{T + n},b,{values},{hashed}\n" for n, hashed in enumerate(hashes))
    file = lab.write("log.csv", f"timestamp,device_id,{columns},trace\n{lines}")
    lab.ingest("a,ann,,,+39 347 0000001\nb,bob\n", sources=file, format="aware")
    assert lab.rows(table, "other") == [("ann",), (None,)]
    mdf.withdraw(lab.study, "ann")
    for _ in range(2):
        assert lab.rows(table, "other") == [(None,)]
        lab.ingest(sources=file, format="aware")


def test_further_columns_of_the_mdf_archive_go_with_their_sightings(lab, tmp_path):
    lab.write("MDF/user_1/hardware_info.csv", f"time,bluetooth_address\n{T},{MAC}\n")
    lab.write(
        "MDF/user_2/bt_scan.csv",
        f"time,address,distance\n{T},{MAC},1.5\n{T},{OTHER_MAC},7\n{T + 1},{MAC},2\n",
    )
    lab.ingest(sources=tmp_path / "MDF", format="mdf")
    mdf.withdraw(lab.study, "user_1")
    for _ in range(2):
        assert lab.rows("mdf_bt_scan", "distance") == [(7,)]
        lab.ingest(sources=tmp_path / "MDF", format="mdf")
    assert all("user_1" not in name for name in mdf.sources(lab.study)["path"])


def test_nothing_of_them_stays_among_held_rows_or_sources(lab, write_upload, decoded):
    write_upload(
        {"battery.csv": "".join(f"{T + n * HOUR}\t0.5\t0\n" for n in (-99_999, *range(30)))}, "phonea"
    )
    write_upload(sightings(0), "phoneb")
    lab.ingest("phonea,annalisa\nphoneb,bob\n")
    for score, name in enumerate(("annalisa/first.csv", "second.csv")):
        text = f"participant,time,score\nannalisa,2024-03-04,{score}\n" + "bob,2024-03-04,1\n" * score
        lab.load("mood", text, name, privacy={"score": "measure"}, on_conflict="replace")
    assert len(list((lab.study / ".held").rglob("*.parquet"))) == 2
    mdf.withdraw(lab.study, "annalisa")
    assert not (lab.study / ".held").exists()
    assert "annalisa" not in decoded(lab.study) and "phonea" not in decoded(lab.study)
