import hashlib
import shlex
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from mdf.readers.data_sets import DATA_SETS, DataSet, Download


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A data set `tiny` on a loopback server. Yields its file there, and the paths that were asked for."""
    (tmp_path / "remote").mkdir()
    (file := tmp_path / "remote" / "a.txt").write_bytes(b"contacts")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=file.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    files = {"a.txt": hashlib.sha256(b"contacts").hexdigest()}
    tiny = DataSet(f"http://127.0.0.1:{server.server_port}", "The authors", "read {}", "CC0", files)
    monkeypatch.setitem(DATA_SETS, "tiny", tiny)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield file, requests
    server.shutdown()
    server.server_close()


def test_a_download_is_verified_cached_and_credited(served, cli, tmp_path):
    results = [cli("download", "tiny", tmp_path / "data") for _ in range(2)]
    assert (tmp_path / "data" / "a.txt").read_bytes() == b"contacts" and served[1] == ["/a.txt"]
    assert all("CC0" in result.out and "The authors" in result.out for result in results)


@pytest.mark.parametrize(
    ("content", "message"), [(b"altered", "published checksum"), (None, "could not be fetched")]
)
def test_a_wrong_or_missing_file_is_not_kept(content, message, served, cli, tmp_path):
    served[0].write_bytes(content) if content else served[0].unlink()
    assert message in cli("download", "tiny", tmp_path / "data").err
    assert list((tmp_path / "data").glob("*")) == []


def test_the_users_own_file_is_not_overwritten(served, cli, tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    assert "Move it away" in cli("download", "tiny", tmp_path).err
    assert (tmp_path / "a.txt").read_text() == "mine"


def test_the_next_command_survives_a_space_in_the_folder():
    done = Download(Path("my data"), [], DATA_SETS["sociopatterns-workplace"])
    assert shlex.split(str(done).partition("Next: ")[2])[:3] == ["mdf", "ingest", "my data"]


def test_other_data_sets_say_where_they_are(cli):
    assert "extrasensory.ucsd.edu" in cli("download", "extrasensory").err


def test_the_sociopatterns_checksums_are_those_of_the_real_files(data):
    for name in ("sociopatterns-highschool", "sociopatterns-workplace"):
        for file, checksum in DATA_SETS[name].files.items():
            assert hashlib.sha256((data / "sociopatterns" / file).read_bytes()).hexdigest() == checksum
