import gzip
from datetime import UTC, datetime

import pytest

import mdf

MINUTES = (
    "timestamp,raw_acc:3d:mean_x,location:max_speed,label:WITH_CO-WORKERS,label_source\n"
    "1444079161,0.5,nan,1.0,2\n1444079221,-2.5e-1,3,nan,-1\n"
)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source/cv_5_folds").mkdir(parents=True)
    (tmp_path / "source/00EA-1.features_labels.csv.gz").write_bytes(gzip.compress(MINUTES.encode()))
    (tmp_path / "source/cv_5_folds/fold_3_test_iphone_uuids.txt").write_bytes(b"00ea-1\r\n\r\n")
    (tmp_path / "source/cv_5_folds/fold_0_train_iphone_uuids.txt").write_text("00EA-1\n")
    return tmp_path / "source"


def test_minutes_labels_and_folds(source, tmp_path):
    kept = [mdf.ingest(source, tmp_path / "study", format="extrasensory").kept for _ in range(2)]
    study = mdf.open(tmp_path / "study")
    rows = study.table("context_samples").collect()
    assert kept[1] == 0
    assert rows.drop("time").to_dict(as_series=False) == {
        "participant": ["00EA-1"] * 2,
        "label_with_co_workers": [1, None],
        "location_max_speed": [None, 3],
        "raw_acc_3d_mean_x": [0.5, -0.25],
    }
    assert rows["time"][0] == datetime(2015, 10, 5, 21, 6, 1, tzinfo=UTC)
    assert study.clock().local(rows)[0].hour == 14
    assert study.table("context_folds").collect().rows() == [("00EA-1", 3)]


def test_a_given_zone_is_used(source, tmp_path):
    mdf.ingest(source, tmp_path / "study", format="extrasensory", timezone="Europe/Rome")
    study = mdf.open(tmp_path / "study")
    assert study.clock().local(study.table("context_samples").collect())[0].hour == 23


def test_a_damaged_file_is_listed_and_the_rest_loads(source, tmp_path):
    (source / "B.features_labels.csv.gz").write_bytes(gzip.compress(MINUTES.encode())[:40])
    assert "B.features_labels.csv.gz" in str(mdf.ingest(source, tmp_path / "study", format="extrasensory"))
    assert mdf.open(tmp_path / "study").table("context_samples").collect().height == 2


def test_a_folder_of_something_else_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(mdf.MdfError, match="holds no <uuid>"):
        mdf.ingest(tmp_path / "empty", tmp_path / "study", format="extrasensory")


def test_a_published_file_is_kept_whole(data, tmp_path):
    file = min((data / "extrasensory").glob("*.gz"))
    mdf.ingest(file, tmp_path / "study", format="extrasensory")
    lines = gzip.decompress(file.read_bytes()).count(b"\n") - 1
    assert mdf.open(tmp_path / "study").table("context_samples").collect().shape == (lines, 2 + 225 + 51)
