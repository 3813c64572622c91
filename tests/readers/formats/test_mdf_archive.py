import io
import tarfile

import polars as pl
import pytest

import mdf

T0 = 1_521_028_800_000
FILES = {
    "user_0/battery.csv": f"time,level,charging\n{T0 + 60000},0.5,2\n{T0},0.4,0\n",
    "user_0/display.csv": f"time,state,rotation\n{T0},2,270\n",
    "user_0/running_apps.csv": f"time,app,category\n{T0},org.chat,SOCIAL\n",
    "user_0/calls.csv": f"time,incoming,number,name\n{T0 - 10**9},true,333111,Eve\n{T0},true,333111,Eve\n",
    "user_0/bt_scan.csv": f"time,name,hw,rssi,serial,x\n{T0},Eve,AA:00:00:00:00:01,-50,4242,393331234567\n",
    "user_0/osn_accounts.csv": f"time,label\n{T0},Eve\n",
    "user_0/audio.csv": "",
    "user_1/location.csv": "time,lat,lon,label\n"
    + "".join(
        f"{T0 + m * 60000},45,9,{label}\n" for m, label in [(0, "Home"), (5, "Home"), (60, "Free time")]
    ),
    "user_1/steps.csv": f"time,count\n{T0},12\n",
}


@pytest.fixture
def archive(tmp_path):
    with tarfile.open(tmp_path / "MDF.tar.gz", "w:gz") as tar:
        for name, text in FILES.items():
            member = tarfile.TarInfo(f"../MDF/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return tmp_path / "MDF.tar.gz"


def test_a_tar_and_its_folder_give_the_same_study(archive, tmp_path, contents, decoded):
    for name, text in FILES.items():
        (tmp_path / "raw" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "raw" / name).write_text(text)
    options = {"format": "mdf", "columns": {"address": "hw"}}
    summary = mdf.ingest(archive, tmp_path / "one", **options)
    mdf.ingest(tmp_path / "raw", tmp_path / "two", key=tmp_path / "one.key", **options)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert not (tmp_path.parent / "MDF").exists()

    study = mdf.open(tmp_path / "one")

    def rows(table, *names):
        return study.table(table).select(*names).collect().rows()

    assert study.participants == ["user_0", "user_1"]
    assert rows("battery", "level", "plugged", "charger") == [(0.4, False, None), (0.5, True, "usb")]
    assert rows("display", "state", "rotation") == [("on", None)]
    assert rows("mdf_display", "rotation") == [(270,)]
    assert rows("app_events", "app") == [("org.chat",)]
    assert rows("mdf_running_apps", "category") == [("SOCIAL",)]
    assert rows("mdf_steps", "count") == [(12,)] and study.schema("mdf_steps")["count"].privacy == "private"
    assert rows("bluetooth_scans", pl.col("address").is_not_null(), "rssi") == [(True, -50)]
    minutes = (pl.col("start", "end").dt.epoch("ms") - T0) // 60000
    assert rows("labels", minutes, "label") == [(0, 15, "home"), (60, 70, "free_time")]
    assert (summary.kept, summary.set_aside) == (10, 1)  # the call from before the study
    assert "column 'serial'" in str(summary) and "mdf_steps" in str(summary)
    assert "mdf_bt_scan" not in study.tables
    assert not any(text in decoded(study.path) for text in ('"eve"', "aa:00", "333111", "393331234567"))


def test_a_scan_whose_addresses_are_not_found_is_not_read_as_empty(archive, tmp_path):
    summary = mdf.ingest(archive, tmp_path / "study", format="mdf")
    assert "bluetooth_scans" not in mdf.open(tmp_path / "study").tables and "column 'hw'" in str(summary)


@pytest.mark.parametrize("kind", ["cut", "pointer", "mapping"])
def test_a_mistake_stores_nothing(archive, tmp_path, kind):
    whole = archive.read_bytes()
    content = {"cut": whole[: len(whole) // 2], "pointer": b"version https://git-lfs.github.com/spec/v1\n"}
    archive.write_bytes(content.get(kind, whole))
    with pytest.raises(
        mdf.MdfError, match={"cut": "cut tar", "pointer": "LFS", "mapping": "fits no file"}[kind]
    ):
        mdf.ingest(archive, tmp_path / "study", format="mdf", columns={"level": "charge"})
    assert not (tmp_path / "study").exists()
