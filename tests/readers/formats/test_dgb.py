"""The `dgb` reader, and its table's way through withdrawal and release."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mdf
from mdf._utils.errors import MdfError

START = datetime(1950, 1, 2, tzinfo=UTC)


@pytest.fixture
def ingest(tmp_path):
    def run(*lines, study="study"):
        file = tmp_path / "files" / "ml_test.csv"
        file.parent.mkdir(exist_ok=True)
        rows = (f"{number},{line},0,{number + 1}" for number, line in enumerate(lines))
        file.write_text("\n".join([",u,i,ts,label,idx", *rows]) + "\n")
        mdf.ingest(file.parent, tmp_path / study, format="dgb")
        return mdf.open(tmp_path / study)

    return run


def events_of(study):
    rows = study.table("dgb_events").collect().sort("time", "participant")
    return [(source, other, (time - START).total_seconds()) for source, time, other in rows.rows()]


def test_equal_lines_are_separate_events_and_a_second_reading_adds_none(ingest):
    lines = ["1,2,0.0", "2,1,36.25", "2,1,36.25", "3.0,3,2239056000"]  # the last is 71 years on
    expected = [("1", "2", 0), ("2", "1", 36.25), ("2", "1", 36.25), ("3", "3", 2239056000)]
    assert events_of(ingest(*lines)) == expected
    assert events_of(ingest(*lines)) == expected
    assert events_of(ingest(*lines, "4,1,40")) == [*expected[:3], ("4", "1", 40), expected[3]]


def test_bad_lines_are_set_aside_in_the_ledger(ingest):
    good = [f"1,2,{second}" for second in range(30)]
    study = ingest(*good, "1,,5", "x,2,6", "1,2,-1", "1,2,1e300", "1,2,9000000000")
    assert (study.line_counts["kept"], study.line_counts["set_aside"]) == (30, 5)


def test_the_files_of_a_study_do_not_grow_with_the_nodes(ingest):
    study = ingest(*(f"{node},{node + 1},{node}" for node in range(1, 300)))
    assert len(list(study.path.rglob("*.parquet"))) <= 3


def test_two_graphs_are_not_mixed(tmp_path):
    for name in ("ml_a.csv", "ml_b.csv"):
        (tmp_path / name).write_text(",u,i,ts,label,idx\n0,1,2,0,0,1\n")
    with pytest.raises(MdfError, match="reuse node numbers"):
        mdf.ingest(tmp_path, tmp_path / "study", format="dgb")


def test_someone_who_withdraws_is_gone_from_both_ends_and_stays_out(ingest):
    lines = ["1,2,0", "2,3,1", "3,1,2", "2,3,1"]
    mdf.withdraw(ingest(*lines), "1")
    assert events_of(ingest(*lines, "1,3,9")) == [("2", "3", 1), ("2", "3", 1)]


def test_a_release_has_the_same_graph_under_new_codes_and_its_test_events(ingest, tmp_path):
    study = ingest(*(f"{101 + step % 7},{110 + step % 3},{step * 6000}" for step in range(100)))
    mdf.release(study, tmp_path / "release")
    rows = mdf.open(tmp_path / "release").table("dgb_events").collect().sort("time")
    assert rows["time"].diff().drop_nulls().unique().to_list() == [timedelta(seconds=6000)]
    assert (rows["participant"].n_unique(), rows["other"].n_unique()) == (7, 3)
    assert not {*rows["participant"], *rows["other"]} & set(map(str, range(101, 113)))
    assert pl.read_csv(tmp_path / "release" / "splits" / "links_events.csv").height == 15
    assert mdf.bench("links", tmp_path / "release", models="recency").protocol == "events"


def test_a_study_keeps_its_own_table_of_the_same_name(ingest, tmp_path):
    own = pl.DataFrame({"participant": ["ann"], "mood": [3]})
    mdf.import_table("dgb_events", own, tmp_path / "study", privacy={"mood": "measure"})
    with pytest.raises(MdfError, match="declared differently"):
        ingest("1,2,0")
    assert mdf.open(tmp_path / "study").table("dgb_events").collect().equals(own)
    with pytest.raises(MdfError, match="has no contacts, edges"):
        mdf.bench("links", tmp_path / "study")
