import errno
import fcntl
import io
import sys

import pytest
import typer

from apps.collector.inbox import Inbox
from apps.predictor.credentials import Credentials
from mdf import MdfError
from mdf._utils.command_line import launch
from mdf._utils.files import delete, is_within, move, replacing, sync_all, write_private
from mdf._utils.platforms import command_line
from tests.imitations import USER, browse, imitate_macos, imitate_windows


@pytest.fixture
def windows(monkeypatch, tmp_path):
    return imitate_windows(monkeypatch, tmp_path)


@pytest.fixture
def macos(monkeypatch):
    return imitate_macos(monkeypatch)


def test_a_private_file_replaces_one_that_others_could_read(tmp_path):
    (path := tmp_path / "mapping.json").write_text("old")
    path.chmod(0o644)
    write_private(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_secrets_and_uploads_are_the_users_alone_on_windows(windows, tmp_path):
    windows.scanning = True
    write_private(tmp_path / "study.key", b"secret")
    Credentials(tmp_path / "state", "token").issue("anna")
    upload, _ = Inbox(tmp_path).store("nul.zip", b"calls")
    for path in (tmp_path / "study.key", upload, *(tmp_path / "state" / "participants").iterdir()):
        assert windows.access(path) == f"D:P(A;;FA;;;{USER})"
    assert windows.access(tmp_path / "state") == f"D:P(A;OICI;FA;;;{USER})"
    assert windows.access(tmp_path) is None  # a folder that holds other things is left as it is
    assert sorted(path.name for path in tmp_path.iterdir()) == ["state", "study.key", "upload-nul.zip"]


def test_a_file_that_stays_open_on_windows_is_named_and_kept(windows, tmp_path):
    (path := tmp_path / "features.csv").write_bytes(b"old")
    refused = pytest.raises(MdfError, match=r"features\.csv is open in another program")
    with path.open("rb"), refused, replacing(path) as scratch:
        scratch.write_bytes(b"new")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_folder_takes_the_place_of_one_that_looks_empty_and_of_no_other(windows, tmp_path):
    for name in ("new", "empty", "full"):
        (tmp_path / name).mkdir()
    for name in ("new", "full"):
        (tmp_path / name / f"{name}.txt").touch()
    browse(tmp_path / "empty")
    with pytest.raises(PermissionError):
        move(tmp_path / "new", tmp_path / "full")
    move(tmp_path / "new", tmp_path / "empty")
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["full.txt", "new.txt"]


def test_deleting_a_link_spares_what_it_points_to(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "a").touch()
    (tmp_path / "link").symlink_to(tmp_path / "kept")
    delete(tmp_path / "link")
    delete(tmp_path / "absent")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "kept"]


def test_keys_and_acknowledged_uploads_survive_a_power_cut_on_macos(macos, tmp_path):
    write_private(tmp_path / "study.key", b"secret")
    assert macos.survives(tmp_path / "study.key")
    inbox = Inbox(tmp_path / "inbox")
    assert macos.survives(inbox.store("new.zip", b"calls")[0])
    (copied := inbox.folder / "copied.zip").write_bytes(b"places")
    assert not macos.survives(copied)
    assert inbox.store("copied.zip", b"places") == (copied, False) and macos.survives(copied)


def test_many_files_cost_one_flush_on_macos(macos, tmp_path):
    paths = [tmp_path / f"{number}.parquet" for number in range(40)]
    for path in paths:
        path.write_text(path.name)
    sync_all([*paths, tmp_path])
    assert macos.flushes == 1 and all(map(macos.survives, paths))


def test_a_drive_that_cannot_flush_is_used_and_one_that_fails_to_is_not(macos, monkeypatch, tmp_path):
    def failing(*_):
        raise OSError(code, "No")

    inbox, code = Inbox(tmp_path), errno.ENOTSUP
    monkeypatch.setattr(fcntl, "fcntl", failing)
    assert inbox.store("a.zip", b"calls") == (tmp_path / "a.zip", True)
    code = errno.EIO
    with pytest.raises(OSError, match="No"):
        inbox.store("b.zip", b"places")


def test_another_name_for_the_same_file_is_within_it(tmp_path):
    (tmp_path / "roster.csv").touch()
    (tmp_path / "Roster.csv").hardlink_to(tmp_path / "roster.csv")  # as where case is ignored
    assert is_within(tmp_path / "Roster.csv", tmp_path / "roster.csv")
    assert is_within(tmp_path / "new" / "a", tmp_path) and is_within(tmp_path / "new" / "a", tmp_path / "new")
    assert not is_within(tmp_path, tmp_path / "roster.csv")


def test_windows_expands_files_but_not_an_options_pattern(windows, monkeypatch, tmp_path):
    app = typer.Typer()

    @app.command()
    def echo(sources: list[str], ignore: str = "", study: str = ""):
        print(sources, ignore, study, "Łódź")

    (tmp_path / "wave [1]").mkdir()
    for name in ("b.zip", "a.zip"):
        (tmp_path / "wave [1]" / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/Users/anna")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit):
        launch(app, ["wave [1]/*.zip", "*.tar", "--ignore", "*", "--study", "~/study"])
    expected = "['wave [1]/a.zip', 'wave [1]/b.zip', '*.tar'] * /Users/anna/study Łódź\n"
    assert sys.stdout.buffer.getvalue().decode() == expected


def test_a_suggested_command_has_quotes_that_windows_knows(windows):
    assert command_line("mdf", r"C:\data\raw", r"C:\R&D data") == r'mdf C:\data\raw "C:\R&D data"'
