"""The main commands, as Windows and macOS would run them."""

import shutil
import unicodedata
import zipfile

import pytest

import mdf
from tests.imitations import browse, imitate_macos, imitate_windows

BATTERY = "1522137600000\t0.5\t0\n"


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return mdf.simulate(tmp_path_factory.mktemp("platforms") / "raw", participants=3, days=1, seed=2)


@pytest.fixture
def run(cli, monkeypatch, tmp_path):
    """Run a command in `tmp_path`, which must succeed."""

    def succeed(*arguments):
        result = cli(*arguments)
        assert result.code == 0, result.out + result.err
        return result.out

    monkeypatch.chdir(tmp_path)
    return succeed


@pytest.fixture
def windows(monkeypatch, tmp_path):
    return imitate_windows(monkeypatch, tmp_path)


def test_a_study_from_ingest_to_withdrawal_on_windows(windows, run, raw, tmp_path):
    run(
        "ingest",
        raw.uploads / "*.zip",
        "--study",
        "study",
        "--roster",
        raw.roster,
        "--timezone",
        raw.timezone,
    )
    leaver, *others = mdf.open("study").participants
    (tmp_path / "mood.csv").write_text(f"participant,Łódź,note\n{leaver},3,a\n{others[0]},4,b\n", "utf-8")
    run("import", "mood", "mood.csv", "--study", "study", "--ignore", "n*", "--privacy", "*=measure")
    for _ in range(2):
        run("export", "study", "mood", "--out", "mood.parquet")
        run("features", "study", "--only", "battery*", "--out", "features.csv")
    (tmp_path / "release").mkdir()
    run("release", "study", "--out", "release", "--mapping", "mapping.json")
    run("audit", "release")
    assert b"\r" not in (tmp_path / "release" / "SHA256SUMS").read_bytes()
    assert windows.access(tmp_path / "study.key") and windows.access(tmp_path / "mapping.json")
    run("withdraw", "study", leaver, "--yes")
    assert mdf.open("study").participants == others
    assert list(tmp_path.glob(".*")) == []


def test_a_virus_scanner_stops_no_change_to_a_study(windows, run, write_upload):
    windows.scanning = True
    for install in ("anna", "bea"):
        run("ingest", write_upload({"battery.csv": BATTERY}, install), "--study", "study")
    leaver, other = mdf.open("study").participants
    run("withdraw", "study", leaver, "--yes")
    assert mdf.open("study").participants == [other]


def test_a_refused_first_import_leaves_nothing_on_windows(windows, cli, tmp_path):
    (file := tmp_path / "battery.csv").write_text("no,such,columns\n1,2,3\n")
    assert "no column for time" in cli("import", "battery", file, "--study", tmp_path / "study").err
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("name", ["con", "aux", "com1"])
def test_no_table_gets_a_name_that_windows_cannot_store(name, cli, tmp_path):
    (file := tmp_path / "a.csv").write_text("participant,score\nanna,1\n")
    result = cli("import", name, file, "--study", tmp_path / "study", "--privacy", "*=measure")
    assert result.code == 1 and "Windows" in result.err


def test_a_commit_survives_a_power_cut_on_macos(run, write_upload, monkeypatch, tmp_path):
    macos = imitate_macos(monkeypatch)
    run("ingest", write_upload({"battery.csv": BATTERY}), "--study", "study")
    stored = [tmp_path / "study.key", tmp_path / "study" / "manifest.json", *tmp_path.rglob("*.parquet")]
    assert len(stored) > 3 and all(map(macos.survives, stored))


def test_what_finder_and_explorer_leave_changes_nothing(run, raw, tmp_path):
    uploads, options = shutil.copytree(raw.uploads, tmp_path / "uploads"), ["--timezone", raw.timezone]
    clean = run("ingest", uploads, "--study", "clean", *options)
    for name in ("study", "release"):
        (tmp_path / name).mkdir()
    with zipfile.ZipFile(min(uploads.iterdir()), "a") as archive:
        archive.writestr(".DS_Store", b"\0\0\0\1Bud1")
    for name in ("uploads", "study", "release"):
        browse(tmp_path / name)
    assert run("ingest", uploads, "--study", "study", *options).replace("study", "clean") == clean.replace(
        "study", "clean"
    )
    browse(tmp_path / "study")
    run("release", "study", "--out", "release")
    browse(tmp_path / "release")
    run("audit", "release")


def test_a_folders_accents_match_the_rosters_as_macos_spells_them(run, tmp_path):
    (folder := tmp_path / "logs" / unicodedata.normalize("NFD", "José")).mkdir(parents=True)
    (folder / "battery.csv").write_text(BATTERY)
    (tmp_path / "roster.csv").write_text("participant,install\np1,José\n", "utf-8")
    run("ingest", "logs", "--study", "study", "--roster", "roster.csv")
    assert mdf.open("study").table("battery").collect()["participant"].to_list() == ["p1"]
