import errno
import http.client
import json
import os
import resource
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import mdf
from apps.collector import ingesting
from apps.collector.configuration import configuration
from apps.collector.inbox import Inbox
from mdf.readers.formats.contextkit.config import read_config

TOKEN, ADMIN = "phones-secret", "admins-secret"
NAME = "11111111-1111-4111-8111-111111111111_1522141200.zip"


def form(name, content):
    head = f'--*****\r\nContent-Disposition: form-data; name="log";filename="{name}"\r\n\r\n'
    return head.encode() + content + b"\r\n--*****--\r\n"


def send(server, name, content, token=TOKEN, body=None, length=None):
    """The status of a request as ContextKit writes it."""
    body = form(name, content) if body is None else body
    head = (
        f"POST /upload/{token} HTTP/1.1\r\nConnection: Keep-Alive\r\nENCTYPE: multipart/form-data\r\n"
        f"Content-Type: multipart/form-data;boundary=*****\r\nHost: 127.0.0.1\r\n"
        f"Content-Length: {length or len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(head.encode() + body)
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status


def stored(inbox):
    return {path.name: path.read_bytes() for path in inbox.glob("[!.]*")}


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox"


@pytest.fixture
def start(start_server, inbox):
    def collector(*options, env=None):
        return start_server("collector", inbox, *options, env={"MDF_TOKEN": TOKEN, **(env or {})})

    return collector


def test_what_is_acknowledged_is_kept_once_and_inside_the_inbox(start, inbox):
    server = start("--max-mb", 1)
    tricky = b"PK\r\n--****\r\n\0 not a zip"
    assert [send(server, NAME, content) for content in (tricky, tricky, b"other", b"other")] == [200] * 4
    assert sorted(stored(inbox).values()) == [tricky, b"other"] and stored(inbox)[NAME] == tricky
    for name in ("../../out.zip", "..\\out2.zip", ".hidden", ""):
        assert send(server, name, name.encode()) == 200
    assert {"out.zip", "hidden.zip", "upload.zip"} <= stored(inbox).keys() and len(stored(inbox)) == 6

    assert send(server, "a.zip", b"x", token="wrong") == 403
    assert send(server, "a.zip", b"x", length=2**21) == 413  # before the body is sent
    assert send(server, "a.zip", b"", body=form("a.zip", b"cut short")[:-14]) == 400
    assert send(server, "a.zip", b"", body=b"not a form") == 400
    chunks = (bytes(2**16) for _ in range(17))
    assert httpx.post(f"{server.url}/upload/{TOKEN}", content=chunks, trust_env=False).status_code == 413
    assert httpx.get(f"{server.url}/status", auth=("", ""), trust_env=False).status_code == 404
    assert len(list(inbox.iterdir())) == 6 and TOKEN not in server.log.read_text()


def test_fifty_phones_at_once_and_a_kill_lose_no_acknowledged_upload(start, inbox):
    server, acknowledged = start(), {}

    def phone(number):
        for stamp in range(8):
            name, content = f"phone{number}_152214120{stamp}.zip", os.urandom(100_000)
            try:
                assert send(server, name, content) == 200
            except (OSError, http.client.HTTPException):
                return
            acknowledged[name] = content
            if len(acknowledged) >= 150:
                server.process.kill()

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(phone, range(50)))
    assert 150 <= len(acknowledged) < 400
    start()
    assert acknowledged.items() <= stored(inbox).items()
    assert {path.stat().st_size for path in inbox.iterdir()} == {100_000}


def test_a_full_disk_is_not_acknowledged(start, inbox):
    server = start()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert (send(server, "big.zip", bytes(60_000)), send(server, "small.zip", b"x")) == (507, 200)
    assert [path.name for path in inbox.iterdir()] == ["small.zip"]


def test_background_ingest_and_the_status_page(start, write_upload, tmp_path):
    server = start("--study", tmp_path / "study", "--timezone", "Europe/Rome", env={"MDF_ADMIN_TOKEN": ADMIN})
    upload = write_upload({"battery.csv": "1522137600000\t0.5\t0\n", "<b>.csv": "x\n"})
    assert send(server, NAME, upload.read_bytes()) == 200

    def status(password):
        return httpx.get(f"{server.url}/status", auth=("any", password), trust_env=False)

    deadline = time.monotonic() + 60
    while "1 kept" not in (page := status(ADMIN).text) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert NAME[:36] in page and "&lt;b&gt;.csv" in page and "<b>" not in page
    assert mdf.open(tmp_path / "study").table("battery").collect()["level"].to_list() == [0.5]
    assert status(TOKEN).status_code == 401


def test_a_refused_ingest_is_shown_and_uploads_go_on(start, write_upload, inbox, tmp_path):
    (roster := tmp_path / "roster.csv").write_text("nothing,useful\n1,2\n")
    server = start("--study", tmp_path / "study", "--roster", roster, env={"MDF_ADMIN_TOKEN": ADMIN})

    def upload_and_wait(stamp, text):
        upload = write_upload({"battery.csv": f"{stamp}000\t0.5\t0\n"}, NAME[:36], stamp)
        assert send(server, upload.name, upload.read_bytes()) == 200
        deadline = time.monotonic() + 120
        while text not in httpx.get(f"{server.url}/status", auth=("", ADMIN), trust_env=False).text:
            assert time.monotonic() < deadline
            time.sleep(0.2)

    upload_and_wait(1522137600, "It failed")
    assert "Error: " in server.log.read_text() and "roster.csv" in server.log.read_text()
    roster.write_text(f"participant,install\nanna,{NAME[:36]}\n")
    upload_and_wait(1522137660, "2 kept")
    assert mdf.open(tmp_path / "study").table("battery").collect()["participant"].to_list() == ["anna"] * 2


def test_a_drive_without_hard_links_is_refused_at_the_start(inbox, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "link", unsupported)
    with pytest.raises(mdf.MdfError, match="hard links"):
        Inbox(inbox)
    assert list(inbox.iterdir()) == []


def test_ingests_rest_between_runs_and_outlive_one_that_cannot_start(inbox, monkeypatch):
    began, twice = [], threading.Event()

    def failing_slowly(*_, **__):
        began.append(time.monotonic())
        time.sleep(0.05)
        ingest.request()
        if len(began) == 2:
            twice.set()
        raise OSError("No memory")

    monkeypatch.setattr(ingesting, "QUIET_SECONDS", 0)
    monkeypatch.setattr(subprocess, "Popen", failing_slowly)
    ingest = ingesting.BackgroundIngest(inbox, inbox.with_name("study"), [])
    ingest.start()
    ingest.request()
    assert twice.wait(30)
    ingest.stop()
    assert began[1] - began[0] >= 5 * 0.05 and "No memory" in ingest.last_result


def test_phones_are_tallied_while_uploads_vanish(inbox):
    kept = Inbox(inbox)
    for name, content in ((NAME, b"one"), (NAME, b"other"), ("plain.zip", b"x")):
        kept.store(name, content)
    (inbox / "gone_1522141200.zip").symlink_to(inbox / "nowhere")
    assert {(p.install, p.uploads, p.size) for p in kept.phones()} == {(NAME[:36], 2, 8), ("plain", 1, 1)}


def test_it_needs_a_secret_and_never_prints_it(tmp_path):
    def run(*arguments, token):
        command = [sys.executable, "-m", "apps.collector", *arguments]
        options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"MDF_TOKEN": token}}
        return subprocess.run(command, **options, capture_output=True, text=True, timeout=60)

    assert "Set MDF_TOKEN" in run(tmp_path, token="").stderr
    printed = run("--print-config", "--url", "https://example.org", token=TOKEN).stdout
    assert json.loads(printed)["remoteLoggerDest"] == "https://example.org/upload/YOUR_MDF_TOKEN"
    (tmp_path / "config.json").write_text(printed)
    assert len(read_config(tmp_path / "config.json")) == 22


def test_the_configuration_has_the_keys_and_units_that_contextkit_reads():
    config = configuration("https://example.org/")
    assert (config["zipperInterval"], config["maxLogSizeMb"]) == (10, 1)  # minutes and MiB
    probes = {probe.pop("name").removesuffix("Probe"): probe for probe in config["probes"]}
    assert all(probe.pop("logFile").endswith(".csv") for probe in probes.values())
    assert probes.pop("ActivityRecognition") == {"updateInterval": 60}
    assert probes.pop("Weather") == {"interval": 3600, "appId": "YOUR_OPENWEATHER_KEY", "unit": 2}
    assert probes.pop("RunningApplications") == {"interval": 300, "lastNMinutes": 5}
    assert [probes.pop(name) for name in ("BluetoothConn", "Calls", "Display", "Multimedia", "Sms")] == [
        {}
    ] * 5
    # The others are continuous probes, which ContextKit drops unless they have a whole `interval`.
    assert len(probes) == 14 and all(type(probe["interval"]) is int for probe in probes.values())


@pytest.mark.parametrize("url", ["study.example.org", "https://", "https://example.org/?a=1", "https://a b"])
def test_an_address_that_no_phone_could_use_is_refused(url):
    with pytest.raises(mdf.MdfError, match="cannot upload"):
        configuration(url)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])  # PowerShell's `>` writes the last
def test_ingest_reads_the_printed_configuration(encoding, cli, write_upload, tmp_path):
    printed = json.dumps(configuration("https://example.org"), indent=2).replace("battery.csv", "power.csv")
    (config := tmp_path / "contextkit.json").write_text(printed, encoding, newline="\r\n")
    upload = write_upload({"power.csv": "1522137600000\t0.5\t0\n"})
    assert cli("ingest", upload, "--study", tmp_path / "study", "--config", config).code == 0
    assert mdf.open(tmp_path / "study").table("battery").collect()["level"].to_list() == [0.5]


def test_a_probe_that_lost_its_name_is_pointed_out(tmp_path):
    config = configuration("https://example.org")
    del config["probes"][2]["name"]
    (path := tmp_path / "contextkit.json").write_text(json.dumps(config))
    with pytest.raises(mdf.MdfError, match=r'Probe 3 in .* needs a "name"'):
        read_config(path)
