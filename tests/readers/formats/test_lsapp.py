import gzip
import tarfile

import pytest

import mdf
from mdf._utils.errors import MdfError
from mdf.readers.csv import cells

LOG = """user_id,session_id,timestamp,app_name,event_type
0,1,2018-01-16 06:01:05,Google Maps,Opened
0,1,2018-01-16 06:01:06,Google Maps,User Interaction
0,1,2018-01-16 06:01:07,Mail,Opened
0,1,2018-01-16 06:01:09,Google Maps,Closed
1,2,2018-01-16 06:01:10,Mail,Closed
0,3,2018-01-16 09:00:00,Mail,Closed
0,3,2018-01-16 09:00:01,Mail,Opened
0,3,2018-01-16 09:00:01,Mail,Closed
0,3,2018-01-16 09:00:02,Mail,Exploded
0,3,2018-01-16 09:00:03,Chess,Opened
""".replace(",", "\t")


def packed(folder, packing):
    plain, path = folder / "lsapp.tsv", folder / "lsapp.tsv.gz"
    plain.write_text(LOG.replace("\t", ";").replace("Opened", "OPENED") if packing == "resaved" else LOG)
    if packing == "tar":
        with tarfile.open(path, "w:gz") as archive:
            archive.add(plain, plain.name)
    elif packing == "gzip":
        path.write_bytes(gzip.compress(plain.read_bytes()))
    return path if path.exists() else plain


@pytest.mark.parametrize(("packing", "piece"), [("tar", 2**24), ("gzip", 100), ("resaved", 2**24)])
def test_a_close_gives_the_duration_of_its_own_opening(tmp_path, monkeypatch, packing, piece):
    monkeypatch.setattr(cells, "BATCH_BYTES", piece)
    summary = mdf.ingest(packed(tmp_path, packing), tmp_path / "s", format="lsapp", timezone="Etc/GMT+5")
    uses = mdf.open(tmp_path / "s").table("app_events").collect().sort("time")
    assert [(f"{t:%H:%M:%S}", *rest) for t, *rest in uses.select("time", "app", "duration").rows()] == [
        *(("11:01:05", "Google Maps", 4), ("11:01:07", "Mail", None)),
        *(("14:00:01", "Mail", 0), ("14:00:03", "Chess", None)),
    ]
    assert summary.kept == 6
    assert set(summary.losses["reason"]) == {
        *("unknown event", "neither an opening nor a close", "a close with no opening")
    }


@pytest.mark.parametrize("packing", ["tar", "gzip"])
def test_a_cut_download_is_refused(tmp_path, packing):
    path = packed(tmp_path, packing)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(MdfError, match="damaged or cut"):
        mdf.ingest(path, tmp_path / "s", format="lsapp", timezone="UTC")


@pytest.mark.parametrize("piece", [2**24, 100])
def test_flicker_within_a_minute_is_one_use(tmp_path, monkeypatch, piece):
    monkeypatch.setattr(cells, "BATCH_BYTES", piece)
    events = {0: "Opened", 1: "Closed", 2: "Opened", 200: "Closed", 230: "Opened", 240: "Closed"}
    events |= {301: "Opened", 303: "Opened", 310: "Closed", 311: "Closed"}
    lines = (f"0\t1\t2018-01-16 06:{s // 60:02}:{s % 60:02}\tChess\t{event}" for s, event in events.items())
    (tmp_path / "lsapp.tsv").write_text("\n".join([LOG.splitlines()[0], *lines]))
    summary = mdf.ingest(tmp_path / "lsapp.tsv", tmp_path / "s", format="lsapp", timezone="UTC")
    assert mdf.open(tmp_path / "s").table("app_events").collect()["duration"].to_list() == [240, 10]
    assert summary.kept == len(events)
