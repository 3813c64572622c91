import json
import shutil
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest

import mdf
from mdf.loading import uploads
from mdf.readers import uploads as archives

T, MINUTE, DAY = 1522137600000, 60_000, 86_400_000
MAC_A, MAC_B = "00:00:5E:00:53:01", "00:00:5E:00:53:02"


def battery(*minutes):
    return {"battery.csv": "".join(f"{T + minute * MINUTE}\t0.5\t0\n" for minute in minutes)}


def hardware(mac, number="", at=T):
    return {"hardware_info.csv": f"{at}\tid\t\t\t{mac}\tacme\tA1\t\t{number}\n"}


def rows(tmp_path, table, *columns):
    return mdf.open(tmp_path / "study").table(table).select(columns).collect().rows()


@pytest.fixture
def run(tmp_path):
    def ingest(sources=tmp_path / "uploads", study="study", roster=None, **options):
        if roster:
            (tmp_path / "roster.csv").write_text(roster)
        options = {"timezone": "Europe/Rome", "key": tmp_path / "study.key", **options}
        return mdf.ingest(sources, tmp_path / study, roster=roster and tmp_path / "roster.csv", **options)

    return ingest


def test_overlapping_uploads_give_one_copy(write_upload, run, tmp_path):
    write_upload(battery(*range(20)))
    shutil.copy(write_upload(battery(*range(10, 30)), stamp=1522150000), tmp_path / "uploads" / "copy.zip")
    summary = run()
    assert (summary.kept, summary.duplicate, summary.set_aside) == (30, 30, 0)
    assert len(mdf.open(tmp_path / "study").participants) == 1
    assert mdf.info(tmp_path / "study")["lines"] == {"kept": 30, "duplicate": 30, "set_aside": 0}


def test_equal_items_of_one_scan_are_kept_but_a_repeated_scan_is_not(write_upload, run, tmp_path):
    write_upload({"cells.csv": f"{T}\t1,-1,-90\t1,-1,-90\n" * 2})
    assert (run().duplicate, len(rows(tmp_path, "cells", "rssi"))) == (1, 2)


def test_equal_logs_of_two_installs_are_both_kept(write_upload, run):
    write_upload(battery(0), "one")
    write_upload(battery(0), "two")
    assert run().kept == 2


def test_a_rerun_opens_no_old_upload_and_changes_no_byte(write_upload, run, tmp_path, monkeypatch):
    write_upload(battery(0, 1))
    run()
    before = {path: path.read_bytes() for path in (tmp_path / "study").rglob("*") if path.is_file()}
    monkeypatch.setattr(archives.Upload, "inspect", None)
    assert run().already_read == 1
    assert before == {path: path.read_bytes() for path in (tmp_path / "study").rglob("*") if path.is_file()}


def test_a_new_upload_is_listed_once(write_upload, run, monkeypatch):
    listed, members = [], archives._zip_members
    monkeypatch.setattr(archives, "_zip_members", lambda path: listed.append(path) or members(path))
    path = write_upload(battery(0))
    assert run().kept == 1 and listed == [path]


def test_how_the_work_is_cut_changes_nothing(write_upload, run, contents, tmp_path, monkeypatch):
    for install in "abc":
        write_upload(battery(0, 1, 2), install)
        write_upload(battery(2, 3), install, 1522150000)
    whole = run(study="whole")
    monkeypatch.setattr(uploads, "MEMORY_BUDGET", 0)
    assert run().ledger.equals(whole.ledger) and (whole.kept, whole.duplicate) == (12, 3)
    assert contents(tmp_path / "study") == contents(tmp_path / "whole")


def test_moved_uploads_are_not_read_again(write_upload, run, tmp_path):
    write_upload(battery(0, 1))
    run()
    summary = run(shutil.copytree(tmp_path / "uploads", tmp_path / "elsewhere", copy_function=shutil.copy))
    assert (summary.already_read, summary.duplicate) == (1, 0)


def test_order_of_arrival_does_not_matter(write_upload, run, contents, tmp_path):
    roster = "device,participant\na,ann\nb,bea\n"
    sighting = {"bt_scan.csv": f"{T + DAY}\tx,{MAC_B.lower()},512,-60\tme,{MAC_A},512,-1\n"}
    calls = {"calls.csv": f"{T + MINUTE}\tfalse\t333 1234567\tx\n{T - DAY}\ttrue\t3330000000\tx\n"}
    uploads = [
        write_upload(sighting | calls | hardware(MAC_A, at=T + DAY), "a", 1522300000),
        write_upload(hardware(MAC_B, "+39 333 1234567"), "b"),
        write_upload(battery(0), "a"),
    ]
    run(study="at_once", roster=roster)
    for upload in uploads:
        run(upload, roster=roster)
    assert contents(tmp_path / "study") == contents(tmp_path / "at_once")
    assert mdf.info(tmp_path / "study")["lines"] == {"kept": 5, "duplicate": 0, "set_aside": 1}
    assert rows(tmp_path, "contacts", "participant", "other", "source") == [("ann", "bea", "bluetooth")]
    assert rows(tmp_path, "calls", "other") == [("bea",)]


def test_the_roster_resolves_addresses_too(write_upload, run, tmp_path):
    write_upload({"bt_scan.csv": f"{T}\tx,{MAC_B},512,-60\n"}, "a")
    run(roster=f"device,participant,bluetooth_address\na,ann,\nb,bea,{MAC_B.replace(':', '-')}\n")
    assert rows(tmp_path, "contacts", "other") == [("bea",)]


def test_a_placeholder_address_is_nobody(write_upload, run, tmp_path):
    placeholder = "02:00:00:00:00:00"
    write_upload(hardware(placeholder), "a")
    write_upload({"bt_scan.csv": f"{T}\tx,{placeholder},512,-60\n"}, "b")
    run()
    assert rows(tmp_path, "contacts", "other") == []
    assert rows(tmp_path, "bluetooth_scans", "address") != [(None,)]


def test_a_reinstall_does_not_double_the_call_history(write_upload, run, tmp_path):
    write_upload(battery(0) | {"calls.csv": f"{T + MINUTE}\ttrue\t3331234567\tx\n"}, "old")
    write_upload({"calls.csv": f"{T + MINUTE}\tfalse\t+393331234567\tx\n"}, "new", 1523000000)
    assert run(roster="device,participant\nold,ann\nnew,ann\n").duplicate == 1
    assert rows(tmp_path, "calls", "incoming") == [(True,)]


def test_a_roster_given_later_takes_the_data_with_it(write_upload, run, contents, tmp_path):
    write_upload(battery(0, 1) | {"running_apps.csv": f"{T}\tcom.a\n"}, "a")
    run()
    for roster in ("device,participant\na,bea\n", "device,participant\na,ann\n"):
        run(roster=roster)
    run(study="clean", roster=roster)
    assert contents(tmp_path / "study") == contents(tmp_path / "clean")
    assert mdf.info(tmp_path / "study")["lines"]["kept"] == 3


def test_a_roster_change_without_the_uploads_loses_nothing(write_upload, run, tmp_path):
    upload = write_upload(battery(0), "a")
    run(roster="device,participant\na,ann\n")
    upload.unlink()
    assert "Moved 1 row (battery 1) from 'ann' to 'bea'" in str(run(roster="device,participant\na,bea\n"))
    assert rows(tmp_path, "battery", "participant") == [("bea",)]


def test_an_unlisted_install_waits_for_the_roster(write_upload, run, tmp_path):
    write_upload(battery(0), "a")
    write_upload(battery(0), "b")
    for _ in range(2):
        assert "roster lacks ('b')" in str(run(roster="device,participant\na,ann\n"))
    assert rows(tmp_path, "ledger", "reason").count(("install is not in the roster",)) == 1
    run(roster="device,participant\na,ann\nb,bea\n")
    assert rows(tmp_path, "battery", "participant") == [("ann",), ("bea",)]
    assert set(rows(tmp_path, "ledger", "outcome")) == {("kept",)}


def test_roster_dates_bound_the_data_and_a_phone_can_change_hands(write_upload, run, tmp_path):
    write_upload(battery(-1440, 0, 1440, 2880, 4320), "a")
    roster = "device,participant,start,end\na,ann,2018-03-27,2018-03-27\na,bea,2018-03-29,\n"
    losses = run(roster=roster).losses
    assert rows(tmp_path, "battery", "participant") == [("ann",), ("bea",), ("bea",)]
    assert sorted(losses.select("line", "reason").rows()) == [
        (1, "before enrolment"),
        (3, "after the roster's end date"),
    ]


def test_impossible_values(write_upload, run, tmp_path):
    fix = "{}\t{}\t10.0\t0.0\t5.0\t0.0\t0.0\t1522137600000\n".format
    lines = [fix(0, 43), fix(2147483647000, 43), fix(T, 91), fix(T, "NaN"), fix(T, 43)]
    write_upload({"location.csv": "".join(lines), "bt_scan.csv": f"{T}\tx,{MAC_A},512,27807\n"})
    summary = run()
    reasons = summary.ledger.filter(file="location.csv")["reason"].to_list()
    assert reasons == ["impossible time", "impossible time", "impossible coordinates", "no coordinates", None]
    assert (summary.to_dict()["nulled"], rows(tmp_path, "bluetooth_scans", "rssi")) == (1, [(None,)])


def test_other_log_names_come_from_the_apps_configuration(write_upload, run, tmp_path):
    write_upload({"Power.log": battery(0)["battery.csv"], "Holiday in Elba.jpg": "x"} | battery(1))
    assert sorted(run().losses["file"]) == ["*.jpg", "Power.log"]
    config = tmp_path / "config.json"
    config.write_text(
        json.dumps({"probes": [{"name": "BatteryProbe", "logFile": "Power.log", "interval": 60}]})
    )
    run(config=config)
    assert len(rows(tmp_path, "battery", "time")) == 2


def test_unpacked_logs_equal_their_zip_and_may_grow(write_upload, run, contents, tmp_path):
    upload = write_upload(battery(0, 1))
    run(study="zipped")
    folder = tmp_path / "unpacked" / upload.stem
    folder.mkdir(parents=True)
    for minutes in ([0], [0, 1]):
        (folder / "battery.csv").write_text(battery(*minutes)["battery.csv"])
        run(folder.parent)
    assert contents(tmp_path / "study") == contents(tmp_path / "zipped")


def test_two_folders_of_one_name_are_not_merged(run, tmp_path):
    for person in ("ann", "bea"):
        (tmp_path / person / "logs").mkdir(parents=True)
        (tmp_path / person / "logs" / "battery.csv").write_text(battery(0)["battery.csv"])
    with pytest.raises(mdf.MdfError, match="would both be the install"):
        run([tmp_path / "ann" / "logs", tmp_path / "bea" / "logs"])


def test_a_damaged_member_spares_the_rest_of_its_zip(write_upload, run):
    upload = write_upload(battery(*range(50)) | {"display.csv": f"{T}\t2\t0\n"})
    content = bytearray(upload.read_bytes())
    content[60] ^= 0xFF
    upload.write_bytes(content)
    summary = run()
    assert (summary.kept, summary.losses["reason"].to_list()) == (1, ["damaged inside its zip"])


def test_an_upload_past_the_limit_is_refused_unopened(write_upload, run, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UPLOAD_BYTES", 10_000)
    write_upload(battery(0), "small")
    write_upload({"battery.csv": "0" * 10_001}, "large")
    assert run().losses["reason"].to_list() == [archives.TOO_BIG]


def test_a_zip_that_lies_about_its_size_is_not_unpacked_past_it(run, tmp_path):
    with zipfile.ZipFile(tmp_path / "a_1522141200.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("battery.csv", "0" * 1_000_000)
        archive.getinfo("battery.csv").file_size = 10
    with pytest.raises(mdf.MdfError, match="damaged inside its zip"):
        run(tmp_path / "a_1522141200.zip")


def test_with_nothing_readable_the_command_fails_and_leaves_nothing(cli, tmp_path):
    (tmp_path / "a_1522141200.zip").write_bytes(b"PK")
    result = cli("ingest", tmp_path / "a_1522141200.zip", "--study", tmp_path / "study")
    assert result.code == 1 and "a_1522141200.zip" in result.err and "unreadable" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["a_1522141200.zip"]


def test_the_phone_region_cannot_change_under_numbers_that_cannot_be_read_again(write_upload, run):
    upload = write_upload(hardware(MAC_A, "3331234567"))
    run()
    upload.unlink()
    with pytest.raises(mdf.MdfError, match="phone region IT"):
        run(phone_region="us")


def test_the_simulators_truth_is_recovered(simulated):
    truth = pl.read_csv(simulated.raw.truth / "logs.csv").drop("participant").group_by("file").sum()
    ledger = simulated.study.table("ledger").collect()
    for file, kept, duplicate, early, count in truth.select(
        "file", "kept", "duplicate", "before_enrolment", "rows"
    ).rows():
        own = ledger.filter(file=file)
        found = [own.filter(outcome=outcome)["lines"].sum() for outcome in ("kept", "duplicate", "set_aside")]
        assert found == [kept, duplicate, early], file
        assert simulated.study.manifest.rows(own["table"][0]) == count, file
    sightings = pl.read_csv(simulated.raw.truth / "contacts.csv").select("participant", "other")
    assert sorted(
        simulated.study.table("contacts").select("participant", "other").collect().rows()
    ) == sorted(sightings.rows())


def test_studentlife_keeps_every_row(studentlife, data):
    counts = json.loads((data / "studentlife" / "row_counts.json").read_text())
    tables = {
        "location.csv": "location",
        "bt_scan.csv": "bluetooth_scans",
        "running_apps.csv": "running_apps",
    }
    assert {file: studentlife.table(table).collect().height for file, table in tables.items()} == counts


def test_a_real_early_log(data, run, tmp_path):
    log = data / "contextkit" / "activity.csv"
    summary = run(log)
    assert (summary.kept, summary.set_aside) == (len(set(log.read_text().splitlines())), 0)
    assert rows(tmp_path, "activity", "time", "still")[0] == (
        datetime(2018, 1, 30, 14, 47, 44, tzinfo=UTC),
        94,
    )


def test_edge_cases(data, cli, decoded, tmp_path):
    cases = data / "contextkit" / "edge_cases"
    options = ["--study", tmp_path / "study", "--roster", cases / "roster.csv", "--timezone", "Europe/Rome"]
    result = cli("ingest", cases / "uploads", *options)
    assert "unreadable zip" in result.out
    assert mdf.open(tmp_path / "study").participants == ["ann", "bea"]
    assert len(rows(tmp_path, "battery", "level")) == 6
    assert rows(tmp_path, "audio", "music_active", "speaker_on", "headset_on") == [
        (False, True, False),
        (True, False, True),
    ]
    assert rows(tmp_path, "wifi_scans", "frequency", "rssi") == [
        (2412, -51),
        (5180, -90),
        (2437, -77),
        (None, None),
    ]
    assert rows(tmp_path, "bluetooth_scans", "rssi", "major_class") == [
        (-60, 512),
        (None, 1024),
        (None, None),
    ]
    assert rows(tmp_path, "calls", "other") == [("bea",)]
    assert rows(tmp_path, "calendar", "busy") == [(True,), (None,)]
    assert rows(tmp_path, "environment", "light_mean", "temperature_mean", "pressure_mean") == [
        (5, None, None)
    ]
    assert rows(tmp_path, "weather", "code") == []
    assert rows(tmp_path, "contacts", "other", "source") == [("bea", "bluetooth"), ("ann", "wifi_p2p")]
    everything = decoded(tmp_path / "study") + (result.out + result.err).lower()
    secrets = [
        "zaffira",
        "ottavio",
        "dentist",
        "inventata",
        "caffè",
        "5e:00:53",
        "490154203237518",
        "3330000002",
    ]
    assert [secret for secret in [*secrets, "example.org", "real-token"] if secret in everything] == []
