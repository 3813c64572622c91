import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import mdf
from mdf.publishing.records import releases_holding, remove_unfinished
from mdf.study.storage.journal import ReadOnlyError
from mdf.study.writing.transaction import writing

KILLED = """
import os, sys
import mdf
from mdf.publishing import records
import mdf.publishing.release
module, move = sys.modules["mdf.publishing.release"], records.move
if sys.argv[3] == "building":
    module.write_splits = lambda *_: os._exit(9)
else:
    records.move = lambda *paths: (move(*paths), os._exit(9))
mdf.release(sys.argv[1], sys.argv[2], mapping=sys.argv[2] + ".json")
"""


@pytest.fixture
def study(make_study):
    return make_study(battery={"participant": ["ann", "bob"], "time": 1521889207000, "level": 0.5})


@pytest.fixture
def read_only(monkeypatch, study):
    def refusing(folder, **options):
        if getattr(folder, "path", folder) == study.path:
            raise ReadOnlyError("read-only")
        return writing(folder, **options)

    monkeypatch.setattr("mdf.publishing.release.writing", refusing)


def kill(study, out, moment, tmp_path):
    """With a temporary folder of its own, as after a restart, so that only the study knows what is left."""
    (temporary := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-c", KILLED, study.path, out, moment]
    assert subprocess.run(command, env=os.environ | {"TMPDIR": str(temporary)}).returncode == 9


def test_the_next_release_removes_what_a_killed_one_left_elsewhere(study, tmp_path):
    kill(study, far := tmp_path / "far" / "public", "building", tmp_path)
    assert list(far.parent.rglob("*.parquet")) and releases_holding(study, ["ann"]) == []
    mdf.release(study, tmp_path / "second", mapping=f"{far}.json")
    assert [path.name for path in far.parent.iterdir()] == ["public.json"]


def test_a_release_that_was_killed_as_it_appeared_is_named_and_kept(study, tmp_path):
    kill(study, tmp_path / "public", "appeared", tmp_path)
    with writing(study) as writer:
        assert remove_unfinished(writer) == []
    assert releases_holding(study, ["ann"]) == [str(tmp_path / "public")]
    assert mdf.audit(tmp_path / "public").passed


def test_a_leftover_of_format_1_goes_and_a_hidden_copy_of_the_users_stays(study, tmp_path):
    (tmp_path / ".public-0a1b2c3d" / ".staging").mkdir(parents=True)
    shutil.copytree(study.path, tmp_path / ".study-20240101")
    mdf.release(study, tmp_path / "public")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".study-20240101", "public"]


def test_two_releases_to_one_folder_are_both_named(study, tmp_path):
    out = tmp_path / "public"
    mdf.release(study, out, mapping=tmp_path / "first.json")
    out.rename(tmp_path / "sent")
    mdf.withdraw(study, "bob")
    mdf.release(study, out)
    assert releases_holding(study, ["ann"]) == [str(out), f"{out} (release 2 to this folder)"]


def test_a_read_only_study_is_told_by_its_mappings_or_refuses(study, read_only, tmp_path):
    with pytest.raises(mdf.MdfError, match="Leave out the argument mapping"):
        mdf.release(study, tmp_path / "public", mapping=tmp_path / "elsewhere.json")
    assert not list(tmp_path.iterdir())
    made = mdf.release(study, tmp_path / "public")
    assert "read-only" in str(made) and not study.manifest.releases
    assert releases_holding(study, ["ann"]) == [str(made.path)] and not releases_holding(study, ["cem"])
    made.mapping.rename(made.mapping.with_name("study.other.public.mapping.json"))  # of `study.other`
    assert not releases_holding(study, ["ann"])


def test_nothing_is_replaced(study, tmp_path, monkeypatch):
    (mine := tmp_path / "mine.json").write_text("mine")
    (tmp_path / "link.json").symlink_to(tmp_path / "nowhere")
    first = mdf.release(study, tmp_path / "first")
    for out, mapping in [
        *((tmp_path / "new", taken) for taken in (mine, tmp_path / "link.json", first.mapping)),
        *((tmp_path / "new", folder / "m.json") for folder in (study.path, first.path, tmp_path / "new")),
        *((taken, None) for taken in (mine, first.path, first.path / "inner", study.path / "inner")),
    ]:
        with pytest.raises(mdf.MdfError):
            mdf.release(study, out, mapping=mapping)

    def meanwhile(release):
        (tmp_path / "new").mkdir()
        (tmp_path / "new" / "thesis.txt").write_text("mine")

    monkeypatch.setattr("mdf.publishing.release.write_splits", meanwhile)
    with pytest.raises(mdf.MdfError, match="Name a new folder"):
        mdf.release(study, tmp_path / "new", mapping=tmp_path / "new.json")
    assert mine.read_text() == (tmp_path / "new" / "thesis.txt").read_text() == "mine"
    assert releases_holding(study, ["ann"]) == [str(first.path)] and not (tmp_path / "new.json").exists()


def test_on_windows(study, tmp_path, monkeypatch):
    release_lock, replace, open_path, private = FileLock.release, os.replace, Path.open, []

    def release_and_delete(lock, *arguments, **options):
        release_lock(lock, *arguments, **options)
        Path(lock.lock_file).unlink(missing_ok=True)

    def replace_no_folder(source, target):
        if Path(target).is_dir():
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    def open_as_windows(path, mode="r", buffering=-1, encoding=None, errors=None, newline=None):
        if "b" not in mode:
            encoding = "cp1252" if encoding in (None, "locale") else encoding
            newline = "\r\n" if newline is None and "w" in mode else newline
        return open_path(path, mode, buffering, encoding, errors, newline)

    monkeypatch.setattr(FileLock, "release", release_and_delete)
    monkeypatch.setattr(os, "replace", replace_no_folder)
    monkeypatch.setattr(Path, "open", open_as_windows)
    monkeypatch.setattr("mdf._utils.platforms.keep_to_owner", lambda path: private.append(path.name))
    (out := tmp_path / "公開").mkdir()
    (out / "desktop.ini").touch()
    made = mdf.release(study, out)
    assert not any(b"\r" in path.read_bytes() for path in out.iterdir() if path.is_file())
    assert json.loads((out / "croissant.json").read_bytes())["name"] == "公開"
    assert made.mapping.name in private and mdf.audit(out).passed and not mdf.audit(out).changed
