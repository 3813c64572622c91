import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mdf
from mdf.study.storage import journal
from mdf.study.writing.transaction import writing

T = 1522137600000
KILL_AT_RENAME = """
import os, signal, sys, mdf
from mdf.loading import uploads
uploads.GROUP_BYTES = uploads.CHECKPOINT_SECONDS = 0
left, replace = int(sys.argv[3]), os.replace
def dying(*arguments):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*arguments)
os.replace = dying
mdf.ingest(sys.argv[1], sys.argv[2])
"""


@pytest.fixture
def nightly(write_upload, contents, tmp_path, monkeypatch):
    """A study with a first night's data, more uploads waiting, and the tables that it should end with."""
    monkeypatch.setenv("MDF_KEY", str(tmp_path / "shared.key"))
    for night, installs in enumerate(["a", "ab"]):
        for install in installs:
            write_upload({"running_apps.csv": f"{T + night * 600_000}\tcom.a\n"}, install, 1522141200 + night)
        mdf.ingest(tmp_path / "uploads", tmp_path / ("clean" if night else "before"))

    def check(study):
        assert mdf.open(study).table("running_apps").collect().height >= 1
        mdf.ingest(tmp_path / "uploads", study)
        assert contents(study) == contents(tmp_path / "clean")
        assert mdf.info(study)["lines"] == {"kept": 3, "duplicate": 0, "set_aside": 0}
        assert len(list(study.rglob("*.parquet"))) == len(list((tmp_path / "clean").rglob("*.parquet")))

    return check


@pytest.mark.parametrize("renames", [0, 1, 3, 6, 11])
def test_a_kill_leaves_a_study_that_a_rerun_completes(renames, nightly, tmp_path):
    study = shutil.copytree(tmp_path / "before", tmp_path / "study")
    killed = subprocess.run([sys.executable, "-c", KILL_AT_RENAME, tmp_path / "uploads", study, str(renames)])
    assert killed.returncode == -signal.SIGKILL
    nightly(study)


def test_a_full_disk_at_any_write_leaves_a_study_that_a_rerun_completes(nightly, tmp_path, monkeypatch):
    for writes in itertools.count():
        study = shutil.copytree(tmp_path / "before", tmp_path / f"study{writes}")
        calls = itertools.count()

        def fsync(descriptor, calls=calls, writes=writes):
            if next(calls) == writes:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                mdf.ingest(tmp_path / "uploads", study)
                break
            except mdf.MdfError as error:
                assert "is full" in str(error)
        nightly(study)
    assert writes > 5


def test_a_second_writer_is_refused_while_readers_go_on(nightly, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "LOCK_WAIT_SECONDS", 0.05)
    with writing(tmp_path / "before") as writer:
        writer.clear("running_apps")
        with pytest.raises(mdf.MdfError, match="Another command is writing"):
            mdf.ingest(tmp_path / "uploads", tmp_path / "before")
        assert mdf.open(tmp_path / "before").table("running_apps").collect().height == 1


def test_a_folder_that_is_no_study_is_left_alone(write_upload, tmp_path):
    upload = write_upload({"battery.csv": f"{T}\t0.5\t0\n"})
    with pytest.raises(mdf.MdfError, match="is not a study"):
        mdf.ingest(upload, upload.parent)
    assert list(Path(upload.parent).iterdir()) == [upload]


def test_a_first_ingest_that_is_killed_leaves_a_study_that_opens(nightly, contents, tmp_path):
    subprocess.run([sys.executable, "-c", KILL_AT_RENAME, tmp_path / "uploads", tmp_path / "new", "2"])
    assert mdf.open(tmp_path / "new").participants == []
    mdf.ingest(tmp_path / "uploads", tmp_path / "new")
    assert contents(tmp_path / "new") == contents(tmp_path / "clean")
