"""What a study tells of itself without opening a table."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import mdf
from mdf.schema import TABLES
from mdf.study.writing.merge import LONG_RUN, in_stored_order
from mdf.study.writing.transaction import writing

START = datetime(2024, 1, 1, tzinfo=UTC)


def at(day):
    return int((START + timedelta(day)).timestamp()) * 1000


def battery(*rows):
    """Rows of (participant, days after START)."""
    times = [(code, START + timedelta(day), 0.5) for code, day in rows]
    return pl.DataFrame(times, ["participant", "time", "level"], orient="row")


@pytest.fixture
def study(tmp_path):
    rows = battery(("ann", 1), ("ann", 3), ("ann", 5), ("ann", 40), ("bob", 100))
    mdf.import_table("battery", rows, tmp_path / "study", timezone="Europe/Rome")
    return mdf.open(tmp_path / "study")


def test_rows_are_counted_by_participant(study):
    assert (study.row_count("battery"), study.row_counts("battery")) == (5, {"ann": 4, "bob": 1})
    assert study.participants_in("battery") == ["ann", "bob"]
    assert study.has_rows("battery", derived=False) and not study.has_rows("battery", derived=True)
    assert (study.row_count("calls"), study.participants_in("calls")) == (0, [])


def test_times_are_known_by_file(study):
    assert study.time_spans("battery", "ann") == [(at(1), at(5)), (at(40), at(40))]
    assert study.time_span() == (at(1), at(100))
    assert study.median_time() == at(3)  # the middle of the file with three of the five rows


def test_an_open_study_learns_of_a_withdrawal_at_once(study):
    before = study.revision, study.withdrawals_fingerprint, study.fingerprint("battery")
    assert not study.has_withdrawals and study.revision == before[0]
    mdf.withdraw(study.path, "bob")
    after = study.revision, study.withdrawals_fingerprint, study.fingerprint("battery")
    assert all(old != new for old, new in zip(before, after, strict=True))
    assert study.has_withdrawn("bob") and not study.has_withdrawn("ann")


def test_a_writers_changes_show_only_after_its_commit(study, tmp_path):
    with writing(study) as writer:
        writer.record_model(tmp_path / "model.mdf", ["ann"])
        assert study.models == {}
    assert study.models == {str((tmp_path / "model.mdf").resolve()): ["ann"]}


def test_a_process_that_imports_only_the_study_rebuilds_a_later_stages_table(tmp_path):
    fixes = battery(("ann", 0), ("ann", 1)).drop("level").with_columns(latitude=41.9, longitude=12.5)
    mdf.import_table("location", fixes, tmp_path / "study")
    assert "timezones" in mdf.info(tmp_path / "study")["out_of_date"]
    program = """
import sys
from mdf.study.study import Study
study = Study(sys.argv[1])
assert "mdf.places" not in sys.modules
print(*study.table("timezones").collect()["zone"])
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "study"], capture_output=True, text=True)
    assert done.stdout.strip() == "Europe/Rome", done.stderr


def test_long_runs_of_rows_are_sorted_like_any_others():
    rows = battery(*((code, day) for code in ("cy", "ann", "bob") for day in range(2 * LONG_RUN)))
    rows = TABLES["battery"].conform(rows)
    assert in_stored_order(TABLES["battery"], rows).equals(rows.sort("participant", "time"))


def test_wrong_types_are_named(study, tmp_path):
    calls = {
        "study": [lambda: mdf.open(3), lambda: mdf.info(None), lambda: mdf.check(pl.DataFrame())],
        "name": [lambda: study.table(["battery"])],
        "participants": [lambda: study.table("battery", 3)],
        "policy": [lambda: mdf.release(study, tmp_path / "public", policy=["coordinates"])],
        "out": [lambda: mdf.export(study, "battery", None)],
        "seed": [lambda: mdf.audit(study, seed="1")],
        "participant": [lambda: mdf.withdraw(study, ["ann"])],
    }
    for argument, wrong_calls in calls.items():
        for call in wrong_calls:
            with pytest.raises(mdf.MdfError, match=f"The argument {argument} takes"):
                call()


@pytest.mark.parametrize("kind", [list, tuple, set, pl.Series, np.array, "".join])
def test_participants_come_in_any_collection(study, kind):
    assert study.table("battery", kind(["bob"])).collect().height == 1
