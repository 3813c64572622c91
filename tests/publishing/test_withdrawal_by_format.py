"""Each source format: the study equals one that never held the person, also after ingesting again."""

import polars as pl
import pytest

import mdf

T = 1522137600000
BEA, STRANGER = "00:00:5e:00:53:02", "00:00:5e:00:53:09"
GEOLIFE = "39.9,116.3,0,492,39744.1,2008-10-23,02:53:04"


def sources(format):
    """The leaver's code, and each file's lines. Those that start with ! concern the leaver."""
    return {
        "copenhagen": (
            "0",
            {
                "bt.csv": [
                    *("timestamp,user_a,user_b,rssi", "!0,0,-1,0", "!300,1,0,-60", "300,1,-2,-60"),
                    *("300,2,1,-60", "!600,2,0,-70", "!900,1,0,-50", "900,1,-1,0"),
                ],
                "calls.csv": ["timestamp,caller,callee,duration", "!5,0,1,9", "7,1,2,9"],
                "fb.csv": ["user_a,user_b", "!0,2", "1,2"],
            },
        ),
        "sociopatterns": ("7", {"tij.dat": ["!20 7 8 A B", "40 8 9 B C", "!60 9 7 C A"]}),
        "aware": (
            "bea",
            {
                "bluetooth.csv": [
                    "timestamp,device_id,bt_address,bt_rssi",
                    *(f"{T},a,{STRANGER},-50", f"!{T + 900},a,{BEA},-60", f"!{T},b,{STRANGER},-70"),
                ]
            },
        ),
        "mdf": (
            "user_2",
            {
                "user_1/bt_scan.csv": ["time,address,rssi", f"!{T},{BEA},-60", f"{T},{STRANGER},-50"],
                "user_2/hardware_info.csv": ["!time,bt_mac", f"!{T},{BEA}"],
            },
        ),
        "geolife": (
            "000",
            {"000/Trajectory/20081023025304.plt": [f"!{GEOLIFE}"], "001/Trajectory/1.plt": [GEOLIFE]},
        ),
        "lsapp": (
            "1",
            {
                "lsapp.csv": [
                    "user_id,session_id,timestamp,app_name,event_type",
                    *("!1,1,2018-01-16 06:01:05,Maps,Opened", "2,2,2018-01-16 06:01:05,Maps,Opened"),
                ]
            },
        ),
        "tsinghua": ("1", {"App_usage_trace.txt": ["!1 20160420081319 5 361 1", "2 20160420081319 5 361 1"]}),
        "frappe": ("1", {"frappe.csv": ["user,item,cnt", "!1,5,2", "2,5,2"]}),
        "extrasensory": (
            "AB-12",
            {
                "AB-12.features_labels.csv": ["!timestamp,x,label:SITTING", "!1444079161,0.5,1"],
                "CD-34.features_labels.csv": ["timestamp,x,label:SITTING", "1444079161,0.5,1"],
                "fold_0_test_android_uuids.txt": ["!AB-12", "CD-34"],
            },
        ),
    }[format]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("MDF_KEY", str(tmp_path / "shared.key"))

    def ingest(format, files, name, with_leaver=True):
        folder = tmp_path / f"{name}-{with_leaver}"
        for file, lines in files.items():
            if kept := [line.lstrip("!") for line in lines if with_leaver or line[0] != "!"]:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_text("\n".join(kept) + "\n")
        roster = tmp_path / "roster.csv"
        roster.write_text("device,participant,bluetooth_address\na,ann,\n" + f"b,bea,{BEA}\n" * with_leaver)
        zone = None if format in ("copenhagen", "sociopatterns") else "UTC"
        roster = roster if format == "aware" else None
        mdf.ingest(folder, tmp_path / name, format=format, roster=roster, timezone=zone)
        return tmp_path / name

    return ingest


@pytest.mark.parametrize(
    "format",
    ["copenhagen", "sociopatterns", "aware", "mdf", "geolife", "lsapp", "tsinghua", "frappe", "extrasensory"],
)
def test_they_are_gone_and_stay_out(format, load, contents):
    leaver, files = sources(format)
    study, without = load(format, files, "study"), load(format, files, "without", with_leaver=False)
    mdf.withdraw(study, leaver)
    assert contents(study) == contents(without)
    ledger = mdf.open(study).table("ledger").collect()
    assert not ledger["archive"].str.contains("user_2|/000|20081023|AB-12").any()
    assert contents(load(format, files, "study")) == contents(without)


def test_copenhagen_sightings_are_found_without_the_key(load, contents, monkeypatch):
    leaver, files = sources("copenhagen")
    study, without = load("copenhagen", files, "study"), load("copenhagen", files, "without", False)
    monkeypatch.delenv("MDF_KEY")
    assert mdf.withdraw(study, leaver).others_rows["bluetooth_scans"] == 3
    assert contents(study) == contents(without)


def test_the_key_tells_apart_two_devices_that_were_only_ever_seen_together(load, contents):
    files = {"bt.csv": ["timestamp,user_a,user_b,rssi", "300,1,-2,-60", "!300,1,0,-60"]}
    study, without = load("copenhagen", files, "study"), load("copenhagen", files, "without", False)
    mdf.withdraw(study, "0")
    assert contents(study) == contents(without)


def test_withdrawing_again_removes_sightings_that_were_left(load, contents, monkeypatch):
    leaver, files = sources("copenhagen")
    study, without = load("copenhagen", files, "study"), load("copenhagen", files, "without", False)
    with monkeypatch.context() as patch:
        patch.setattr("mdf.publishing.withdrawal.erase_paired_sightings", lambda *_: 0)
        mdf.withdraw(study, leaver)
    assert mdf.withdraw(study, leaver).others_rows == {"bluetooth_scans": 3}
    assert contents(study) == contents(without)


def test_a_newcomer_who_first_met_them_keeps_their_group_and_zone(load):
    study = load("sociopatterns", {"tij.dat": ["20 7 8 A B"]}, "study")
    mdf.withdraw(study, "7")
    load("sociopatterns", {"tij.dat": ["40 7 9 A C", "60 8 9 B C"]}, "study")
    for table in ("participants", "timezones"):
        assert sorted(mdf.open(study).table(table).collect()["participant"]) == ["8", "9"]


def test_imported_contacts_give_away_the_address_in_imported_scans(tmp_path):
    study, times = tmp_path / "study", [T, T, T + 60_000]
    scans = pl.DataFrame({"participant": "ann", "time": times, "address": [BEA, STRANGER, BEA], "rssi": -60})
    contacts = pl.DataFrame({"participant": "ann", "time": times[1:], "other": "bea", "rssi": -60})
    mdf.import_table("bluetooth_scans", scans, study)
    mdf.import_table("contacts", contacts, study)
    stranger = mdf.open(study).table("bluetooth_scans").collect()["address"][1]
    mdf.withdraw(study, "bea")
    for _ in range(2):
        assert mdf.open(study).table("bluetooth_scans").collect()["address"].to_list() == [stranger, None]
        mdf.import_table("bluetooth_scans", scans, study)


def test_an_install_that_withdrew_unnamed_stays_out_under_a_code(tmp_path):
    study, file, roster = tmp_path / "study", tmp_path / "screen.csv", tmp_path / "roster.csv"
    file.write_text(f"timestamp,device_id,screen_status\n{T},b,1\n")
    mdf.ingest(file, study, format="aware")
    mdf.withdraw(study, mdf.open(study).participants[0])
    roster.write_text("device,participant\nb,bea\n")
    mdf.ingest(file, study, format="aware", roster=roster)
    assert "display" not in mdf.open(study).tables


def test_someone_with_no_data_of_their_own_leaves_the_online_ties_too(tmp_path):
    for table in ("friendships", "edges"):
        mdf.import_table(table, pl.DataFrame({"participant": ["1"], "other": "2"}), tmp_path / "study")
    assert mdf.withdraw(tmp_path / "study", 2).others_rows == {"edges": 1, "friendships": 1}
