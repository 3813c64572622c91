"""Missing, damaged and stray files, and reading while another command writes."""

import json
import shutil
import threading

import polars as pl
import pytest

import mdf
from mdf.study.commands import reads_study
from mdf.study.storage import journal, part_files
from mdf.study.writing.transaction import writing

T, DAY, MAC = 1709553600000, 86_400_000, "00:00:5e:00:53:01"
FAULTS = {
    "missing": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:300]),
    "flipped": lambda path: path.write_bytes(bytes(b ^ (n == 40) for n, b in enumerate(path.read_bytes()))),
}


@pytest.fixture
def study(write_upload, tmp_path):
    for install in "ab":
        logs = {
            "battery.csv": f"{T}\t0.5\t0\n{T + 40 * DAY}\t0.5\t0\n",
            "running_apps.csv": f"{T}\tcom.a\n",
            "bt_scan.csv": f"{T}\tx,{MAC},512,-60\n",
        }
        write_upload(logs, install)
    (roster := tmp_path / "roster.csv").write_text(
        f"device,participant,bluetooth_address\na,ann,{MAC}\nb,bob,\n"
    )
    mdf.ingest(tmp_path / "uploads", tmp_path / "study", roster=roster, timezone="UTC")
    return tmp_path / "study"


def add_a_line_to_each_file(study, second):
    rows = [(who, T + days * DAY + second * 1000, 0.5) for who in ("ann", "bob") for days in (0, 40)]
    mdf.import_table("battery", pl.DataFrame(rows, ["participant", "time", "level"], orient="row"), study)


def test_check_finds_each_kind_of_fault(study, cli):
    (study / "battery" / ".DS_Store").write_text("")
    assert cli("check", study).code == 0
    FAULTS["missing"](study / "battery/ann/2024-03.parquet")
    FAULTS["flipped"](study / "battery/bob/2024-04.parquet")
    (study / "battery/bob/2024-03 (copy).parquet").write_text("")
    result = cli("check", study, "--json")
    assert result.code == 1
    assert [json.loads(result.out)[kind] for kind in ("missing", "damaged", "stray")] == [
        ["battery/ann/2024-03.parquet"],
        ["battery/bob/2024-04.parquet"],
        ["battery/bob/2024-03 (copy).parquet"],
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_every_command_names_the_file(fault, study, cli, tmp_path):
    FAULTS[fault](study / "battery/ann/2024-03.parquet")
    (more := tmp_path / "more.csv").write_text(f"participant,time,level\nann,{T + 1},0.5\n")
    commands = [
        ("export", study, "battery", "--out", tmp_path / "out.parquet"),
        ("features", study, "--out", tmp_path / "out.csv"),
        ("context", study, "--out", tmp_path / "out.csv"),
        ("report", study, "--out", tmp_path / "out.html"),
        ("release", study, "--out", tmp_path / "public"),
        ("import", "battery", more, "--study", study),
        ("sources", study),
    ]
    assert [command[0] for command in commands if "2024-03.parquet is" not in cli(*command).err] == []


@pytest.mark.parametrize(
    "content", ["", "[]", "[" * 99_999, '{"format_version": 2, "parts": {"../x": {"": {"a": [1, 1, 1, 1]}}}}']
)
def test_a_damaged_manifest_is_named(content, tmp_path, cli):
    (tmp_path / "manifest.json").write_text(content)
    assert "manifest.json is damaged" in cli("check", tmp_path).err


def test_ingest_restores_any_file(study, contents, tmp_path):
    before, lines = contents(study), mdf.info(study)["lines"]
    for number, path in enumerate(sorted(study.rglob("*.parquet"))):
        if "bob" not in path.parts:
            list(FAULTS.values())[number % 3](path)
            summary = mdf.ingest(tmp_path / "uploads", study)
            assert f"Restored {path.relative_to(study).as_posix()}" in str(summary)
            assert mdf.check(study).passed and contents(study) == before, path
            assert mdf.info(study)["lines"] == lines, path


def test_rows_that_cannot_be_restored_are_given_up_only_with_agreement(study):
    add_a_line_to_each_file(study, 1)
    FAULTS["cut"](study / "battery/ann/2024-03.parquet")
    with pytest.raises(mdf.MdfError, match="leave 1 of its rows lost"):
        mdf.ingest([], study)
    mdf.ingest([], study, confirm=lambda cost: True)
    assert mdf.open(study).table("battery", ["ann"]).collect().height == 3


def test_withdrawal_works_whatever_is_damaged(study, tmp_path):
    for number, path in enumerate(sorted(study.rglob("*.parquet"))):
        copy = shutil.copytree(study, tmp_path / f"copy{number}")
        FAULTS["cut"](copy / path.relative_to(study))
        shutil.copy(path, copy / "battery/ann/2024-03 (copy).parquet")
        assert mdf.withdraw(copy, "ann").done
        assert not list(copy.glob("*/ann")), path


def test_a_damaged_file_that_may_name_them_is_deleted_and_can_be_restored(study, tmp_path):
    for table in ("bluetooth_scans", "battery"):
        FAULTS["flipped"](study / table / "bob/2024-03.parquet")
    mdf.withdraw(study, "ann")
    found = mdf.check(study)
    assert (found.missing, found.damaged) == (
        ["bluetooth_scans/bob/2024-03.parquet"],
        ["battery/bob/2024-03.parquet"],
    )
    mdf.ingest([], study)
    assert mdf.open(study).table("bluetooth_scans").collect()["address"].to_list() == [None]


def test_a_query_made_before_a_change_reads_one_commit(study):
    earlier = mdf.open(study).table("battery")
    add_a_line_to_each_file(study, 1)
    assert earlier.collect().height == 8
    mdf.withdraw(study, "ann")
    assert earlier.collect()["participant"].to_list() == ["bob"] * 4


def test_a_read_in_the_middle_of_a_commit_sees_one_commit(study, monkeypatch):
    move, opened, seen = journal.move, mdf.open(study), []

    def read():
        seen.extend(one.table("battery").collect().height for one in (opened, mdf.open(study)))
        seen.append(mdf.check(study).passed and 8)

    def move_and_read(source, target):
        move(source, target)
        reader = threading.Thread(target=read)
        reader.start()
        reader.join()

    monkeypatch.setattr(journal, "move", move_and_read)
    add_a_line_to_each_file(study, 1)
    assert set(seen) <= {4, 8} and len(seen) > 15


def test_a_table_that_changes_halfway_through_a_read_is_not_mixed(study, monkeypatch):
    checked, changes = part_files._checked, [1]

    def read_and_change(*arguments):
        rows = checked(*arguments)
        if changes:
            add_a_line_to_each_file(study, changes.pop())
        return rows

    monkeypatch.setattr(part_files, "QUERY_CELLS", 1)
    monkeypatch.setattr(part_files, "_checked", read_and_change)
    with pytest.raises(mdf.MdfError, match="while it was being read"):
        mdf.open(study).table("battery").collect()


def test_a_command_that_is_overtaken_runs_again_while_writers_wait(study, monkeypatch):
    monkeypatch.setattr(journal, "LOCK_WAIT_SECONDS", 0.01)
    refusals = []

    def write():
        try:
            add_a_line_to_each_file(study, len(refusals) + 1)
            refusals.append(False)
        except journal.NotWritableError:
            refusals.append(True)

    @reads_study()
    def both_people(study):
        ann = study.table("battery", ["ann"]).collect().height
        writer = threading.Thread(target=write)
        writer.start()
        writer.join()
        return ann, study.table("battery", ["bob"]).collect().height

    assert (both_people(study), refusals) == ((4, 4), [False, True])


def test_a_reader_derives_for_itself_what_a_busy_study_cannot_store(study, monkeypatch):
    monkeypatch.setattr("mdf.study.study.WRITER_WAIT_SECONDS", 0)
    with writing(study) as writer:
        writer.clear("running_apps", ["ann"])
        writer.commit()
        assert mdf.open(study).table("app_events").collect()["participant"].to_list() == ["bob"]


def test_new_rows_do_not_hide_the_loss_of_old_ones(study, write_upload, tmp_path):
    (tmp_path / "uploads" / "b_1522141200.zip").unlink()
    FAULTS["cut"](study / "battery/bob/2024-03.parquet")
    write_upload({"battery.csv": f"{T + 1}\t0.5\t0\n{T + 2}\t0.5\t0\n"}, "b", 1709600000)
    with pytest.raises(mdf.MdfError, match="leave 1 of its rows lost"):
        mdf.ingest(tmp_path / "uploads", study)
