import errno
import fcntl
import subprocess
import sys
import tempfile

import pytest

from mdf._utils.files import replacing
from mdf._utils.scratch import clear_leftovers, scratch_folder


@pytest.fixture
def out(tmp_path, monkeypatch):
    """A folder for outputs. The system's temporary folder is `temporary`, beside it."""
    for name in ("out", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "out"


def die_writing(target):
    script = f"""
import os
from mdf._utils.files import replacing
from mdf._utils.scratch import scratch_folder
with replacing({str(target)!r}) as scratch, scratch_folder() as folder:
    scratch.write_text("anna's calls")
    (folder / "part").write_text("anna's places")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9


def test_the_next_write_removes_what_a_killed_one_left(out, decoded):
    die_writing(out / "calls.csv")
    assert "anna's calls" in decoded(out)
    with replacing(out / "calls.csv") as scratch:
        scratch.write_text("new")
    assert [path.name for path in out.iterdir()] == ["calls.csv"]


def test_leftovers_are_found_wherever_they_are(out, tmp_path, decoded):
    die_writing(out / "calls.csv")
    assert "anna's calls" in decoded(tmp_path) and "anna's places" in decoded(tmp_path)
    assert clear_leftovers() == []
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out", "temporary"]


def test_a_named_folder_is_cleared_after_a_restart_has_lost_the_notes(out, tmp_path):
    die_writing(out / "calls.csv")
    (note,) = (tmp_path / "temporary").glob("*.where")
    note.unlink()
    clear_leftovers(out, tmp_path / "absent")
    assert list(out.iterdir()) == []


def test_a_running_commands_scratch_and_the_users_hidden_files_stay(out):
    (out / ".20240101-calls.csv").write_text("mine")
    with scratch_folder(out) as folder:
        (folder / "part").write_text("in use")
        assert clear_leftovers(out) == []
        assert (folder / "part").read_text() == "in use"
    assert [path.name for path in out.iterdir()] == [".20240101-calls.csv"]


def test_a_drive_without_locks_takes_outputs_and_its_leftovers_are_named(out, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    die_writing(out / "calls.csv")
    (leftover,) = (path for path in out.iterdir() if path.is_dir())
    monkeypatch.setattr(fcntl, "flock", no_locks)
    with replacing(out / "calls.csv") as scratch:
        scratch.write_text("new")
    assert (out / "calls.csv").read_text() == "new" and leftover in clear_leftovers()
