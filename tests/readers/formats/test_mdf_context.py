from collections import Counter

import pytest

import mdf
from mdf.schema import Privacy

CLEAN = "level,still,label\n0.5,1,home\n0.5,1,home\n0.25,0,free_time\n"
ROWS = [(0.5, 1, "home"), (0.5, 1, "home"), (0.25, 0, "free_time")]


@pytest.fixture
def load(tmp_path):
    def ingest(text, **settings):
        (tmp_path / "samples.csv").write_text(text, "utf-8")
        summary = mdf.ingest(tmp_path / "samples.csv", tmp_path / "study", format="mdf-context", **settings)
        return summary, mdf.open(tmp_path / "study").table("context_samples").collect()

    return ingest


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "level,still,label,Remarks\n0.5,1,home.,room 2\n0.5,1,home,\n0.25,0,free_time,fine\n",
        "\ufeffMy samples\n\nLabel;Still;LEVEL\nHome;1;0,5\nHOME;1;0,5\n;;\nFree Time;0;0,25\n",
        ",level,still,label\n0,0.5,True,home\n1,0.5,True,home\n2,0.25,False,free_time\n",
    ],
)
def test_repeats_are_kept_and_a_second_ingest_adds_none(load, text):
    summary, rows = load(text)
    assert (summary.kept, rows.columns, rows.rows()) == (3, ["level", "still", "label"], ROWS)
    summary, rows = load(CLEAN)
    assert (summary.kept, summary.duplicate, rows.rows()) == (0, 3, ROWS)


def test_bad_lines_are_set_aside_and_unknown_values_are_null(load):
    summary, rows = load(CLEAN + "0.1,1,\n0.1,1,NA\n0.1,1\n,1,home\n")
    assert (summary.kept, summary.set_aside) == (4, 3)
    assert rows.row(3) == (None, 1, "home")


def test_row_numbers_participants_and_times_are_not_features(load):
    text = "ID,User ID,timestamp,level,class\n1,7,2024-03-04 10:00,0.5,home\n"
    summary, rows = load(text, timezone="Europe/Rome", columns={"label": "class"})
    assert rows.columns == ["participant", "time", "level", "label"]
    assert (rows["participant"][0], rows["time"][0].hour) == ("7", 9)
    assert "column 'ID': not a numeric feature" in str(summary)


def test_privacy_classes(load, tmp_path):
    load("level,place_type_bar,income,label\n1,1,1,home\n")
    table = mdf.open(tmp_path / "study").schema("context_samples")
    assert {column.name: column.privacy for column in table.columns} == {
        "level": Privacy.MEASURE,
        "place_type_bar": Privacy.LOCATION,
        "income": Privacy.PRIVATE,
        "label": Privacy.LOCATION,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("level,still\n1,1\n", "no column for label"),
        ("label\nhome\n", "no features"),
        ("level,label\n1,home\nlow,home\nlow,home\nlow,home\n", "column 'level' cannot be read"),
        ("level,label\n", "no lines of data"),
    ],
)
def test_what_is_not_a_sample_table_is_refused(load, text, cause):
    with pytest.raises(mdf.MdfError, match=cause):
        load(text)


def test_the_published_table_is_kept_whole(data, tmp_path):
    source, study = data / "mdf/context_recognition.csv.gz", tmp_path / "study"
    assert [mdf.ingest(source, study, format="mdf-context").kept for _ in range(2)] == [13_515, 0]
    assert mdf.open(study).table("context_samples").collect().shape == (13_515, 101)
    classes = Counter(column.privacy for column in mdf.open(study).schema("context_samples").columns)
    assert classes == {Privacy.LOCATION: 58 + 8 + 1, Privacy.MEASURE: 34}  # place types, weather, label
