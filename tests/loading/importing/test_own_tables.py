from datetime import UTC, date, datetime

import polars as pl
import pytest

import mdf

NOON = datetime(2018, 3, 14, 12, tzinfo=UTC)
SURVEY = (
    "ID,Answered,PHQ-9 total,Slept well,Zip,E-mail\n"
    "007,2018-03-14 13:00,4,yes,01234,ann@example.org\n008,2018-03-14 13:00,NA,no,20100,ANN@example.org\n"
)
CLASSES = {"*": "measure", "zip": "location", "E-mail": "identifier"}
KEYS = {"participant": "ID", "time": "Answered"}


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def load(tmp_path, study):
    def run(text, **options):
        (tmp_path / "in.csv").write_text(text)
        summary = mdf.import_table("survey", tmp_path / "in.csv", study, timezone="Europe/Rome", **options)
        return summary, mdf.open(study).table("survey").collect()

    return run


def test_a_table_is_declared_and_a_later_import_reuses_it(load, study, decoded):
    _, rows = load(SURVEY, columns=KEYS, privacy=CLASSES)
    assert rows.drop("e_mail").rows() == [
        ("007", NOON, 4, True, "01234"),
        ("008", NOON, None, False, "20100"),
    ]
    assert rows.schema["phq_9_total"] == pl.Int64
    assert rows["e_mail"].n_unique() == 1 and "example.org" not in decoded(study)
    assert mdf.open(study).schema("survey")["zip"].privacy == "location"
    assert load(SURVEY)[0].duplicate == 2

    summary, rows = load("id;answered;phq9 total;Remarks\n009;14/03/2018 13:00;2,5;feeling low\n")
    assert rows["phq_9_total"].to_list() == [4, None, 2.5]
    assert "'Remarks'" in str(summary) and 'privacy={"COLUMN": "CLASS"}' in str(summary)
    assert "feeling" not in decoded(study)


def test_a_column_classed_later_joins_the_stored_rows(load):
    text = "participant,age,sex\na,20,f\nb,30,m\n"
    load(text, privacy={"age": "measure"}, ignore=["*"])
    load("participant,age\nc,40\n")
    assert load(text, privacy={"sex": "private"})[1].rows() == [
        ("a", 20, "f"),
        ("b", 30, "m"),
        ("c", 40, None),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "There is no table 'survey'.*privacy=..COLUMN"),
        (
            {"privacy": {"zip": "location"}},
            "no privacy class: 'PHQ-9 total', 'Slept well', 'E-mail'.*ignore=",
        ),
        ({"privacy": {"*": "measure"}}, "line 2: 'e_mail' holds a phone number or an address"),
        ({"privacy": CLASSES | {"zip": "secret"}}, "no privacy class 'secret'"),
        ({"privacy": CLASSES | {"zap": "measure"}}, "no column 'zap'"),
        ({"privacy": CLASSES | {"ID": "identifier"}}, "is the row's participant"),
        ({"privacy": CLASSES, "types": {"E-mail": "int"}}, "no type of identifier column 'int'"),
    ],
)
def test_a_mistake_stores_nothing(load, study, options, message):
    with pytest.raises(mdf.MdfError, match=message):
        load(SURVEY, columns=KEYS, **options)
    assert not study.exists()


def test_none_is_an_answer(load):
    _, rows = load("participant,pain\na,None\nb,Some\nc,NA\n", privacy={"pain": "measure"})
    assert rows["pain"].to_list() == ["None", "Some", None]


def test_stored_values_are_not_converted(load):
    load("participant,code\na,x1\n", privacy={"code": "private"})
    with pytest.raises(mdf.MdfError, match="cannot convert"):
        load("participant,code\na,x1\n", privacy={"code": "identifier"})


def test_names_that_mean_something_elsewhere_are_plain_columns(load):
    text = "participant,start,end,other,Q1.1,Q11\na,5,3,a,1,2\n"
    assert load(text, privacy={"*": "measure"})[1].rows() == [("a", 5, 3, "a", 1, 2)]


def test_a_date_and_a_clock_make_the_time(load):
    assert load("participant,Date,Time,mood\na,2018-03-14,13:00,1\n", privacy={"mood": "measure"})[
        1
    ].rows() == [("a", NOON, 1)]


def test_a_frame_with_dates(study):
    frame = pl.DataFrame({"user": [7], "date": [date(2018, 3, 14)], "score": [1.0]}).to_pandas()
    privacy = {"user": "participant", "score": "measure"}
    mdf.import_table("diary", frame, study, privacy=privacy, timezone="UTC")
    assert mdf.open(study).table("diary").collect().rows() == [("7", NOON.replace(hour=0), 1.0)]


def test_the_command_takes_types_and_phones_join_those_of_calls(cli, tmp_path, study):
    (tmp_path / "in.csv").write_text("code,mobile\n12,333 1234567\n")
    classes = ("--privacy", "code=private", "--privacy", "mobile=identifier")
    types = ("--type", "code=string", "--type", "mobile=phone")
    where = ("--study", study, "--participant", "a", "--timezone", "Europe/Rome")
    assert cli("import", "kin", tmp_path / "in.csv", *where, *classes, *types).code == 0
    call = pl.DataFrame({"participant": ["a"], "time": [NOON], "number": ["+393331234567"]})
    mdf.import_table("calls", call, study)
    opened = mdf.open(study)
    assert opened.table("kin").collect().rows() == [("a", "12", opened.table("calls").collect()["number"][0])]
