import polars as pl
import pytest

import mdf

T = 1522137600000
ANN, BEA = "00:00:5e:00:53:01", "00:00:5e:00:53:02"


@pytest.fixture
def study(write_upload, tmp_path):
    for name, own, other in (("ann", ANN, BEA), ("bea", BEA, ANN)):
        logs = {
            "hardware_info.csv": f"{T}\tid-{name}\t\t\t{own}\tacme\tA1\t\t\n",
            "bt_scan.csv": f"{T}\tphone,{other},512,-60\n",
            "running_apps.csv": f"{T}\tcom.example\n",
        }
        write_upload(logs, name)
    (tmp_path / "roster.csv").write_text("device,participant\nann,ann\nbea,bea\n")
    mdf.ingest(
        tmp_path / "uploads", tmp_path / "study", roster=tmp_path / "roster.csv", timezone="Asia/Tokyo"
    )
    friends = pl.DataFrame({"participant": ["ann", "bea"], "other": "an outsider"})
    mdf.import_table("friendships", friends, tmp_path / "study")
    return tmp_path / "study"


def test_a_studys_own_export_adds_nothing(study, contents, tmp_path):
    before = contents(study)
    for table in ("app_events", "contacts", "bluetooth_scans", "friendships"):
        mdf.export(study, table, tmp_path / f"{table}.csv")
        summary = mdf.import_table(table, tmp_path / f"{table}.csv", study)
        assert (summary.kept, summary.duplicate, summary.set_aside) == (0, 2, 0)
    assert contents(study) == before

    events = mdf.open(study).table("app_events").collect()
    summary = mdf.import_table(
        "app_events", pl.concat([events, events[0].with_columns(app=pl.lit("b"))]), study
    )
    assert (summary.kept, summary.duplicate) == (1, 2)


def test_an_old_export_brings_no_withdrawn_sighting_back(study, contents, tmp_path):
    mdf.export(study, "bluetooth_scans", tmp_path / "out.csv")
    mdf.withdraw(study, "bea")
    before = contents(study)
    assert mdf.import_table("bluetooth_scans", tmp_path / "out.csv", study).set_aside == 2
    assert contents(study) == before
