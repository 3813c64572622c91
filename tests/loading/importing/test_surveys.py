from datetime import UTC, datetime

import pandas as pd
import pytest

import mdf
from mdf.readers.csv import cells

NOON = datetime(2018, 3, 14, 12, tzinfo=UTC)
QUALTRICS = (
    "RecordedDate,Q1,Q2,Q3\n"
    'Recorded Date,participant,"Since the last prompt,\nhow tense?",Who is with you?\n'
    '"{""ImportId"":""recordedDate"",""timeZone"":""America/Denver""}",'
    '"{""ImportId"":""QID1_TEXT""}","{""ImportId"":""QID2""}","{""ImportId"":""QID3""}"\n'
    '2018-03-14 06:00:00,ann,10,"1,3"\n2018-03-14 06:00:00,bob,9,2\n'
)
ANSWERS = [("ann", NOON, 10, "1,3"), ("bob", NOON, 9, "2")]
KEYS = {"participant": "Q1", "time": "RecordedDate"}


@pytest.fixture(params=[1, 10**6], ids=["cut at each line", "uncut"])
def load(request, tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "BATCH_BYTES", request.param)
    monkeypatch.setattr(cells, "BATCH_CELLS", request.param)

    def run(text, as_frame=False, **options):
        (file := tmp_path / "in.csv").write_text(text.replace("NOON", NOON.isoformat()))
        options = {"timezone": "Europe/Rome", "privacy": {"*": "measure"}} | options
        summary = mdf.import_table(
            "ema", pd.read_csv(file) if as_frame else file, tmp_path / "study", **options
        )
        return summary, mdf.open(tmp_path / "study").table("ema").collect()

    return run


def survey(*answers, separator=","):
    lines = [("participant", "q"), *((f"p{n}", f'"{answer}"') for n, answer in enumerate(answers))]
    return "".join(separator.join(line) + "\n" for line in lines)


@pytest.mark.parametrize(
    ("separator", "answers"),
    [
        (",", ["1", "1,3", "2"]),
        (",", ["1,999", "4,2"]),
        ("\t", ["2", "1,3"]),
        (";", ["1,3", "1,2,3"]),
        (";", ["2,10", "2,1"]),
    ],
)
def test_lists_of_choices_come_back_as_written(load, separator, answers):
    assert load(survey(*answers, separator=separator))[1]["q"].to_list() == answers


def test_a_frames_lists_of_choices_come_back_too(load):
    summary, rows = load(survey("1", "1,3"), as_frame=True)
    assert rows["q"].to_list() == ["1", "1,3"] and 'decimal="comma"' in str(summary)


@pytest.mark.parametrize(
    ("separator", "other", "options"),
    [
        (";", "7", {}),
        (",", "7", {"decimal": "comma"}),
        (",", "7", {"types": {"q": "float"}}),
        (",", "7,0", {"decimal": "comma"}),
        (",", "7,05", {}),
        (",", "-7,5", {}),
        (",", "7,7", {}),
        ("\t", "7.5", {}),
    ],
)
def test_decimal_commas_are_read_where_something_shows_them(load, separator, other, options):
    rows = load(survey("1,3", other, separator=separator), **options)[1]
    assert rows["q"].to_list() == [1.3, float(other.replace(",", "."))]


def test_decimal_points_elsewhere_show_that_commas_part_choices(load):
    assert load("participant;q;hours\na;1,3;7.5\n")[1].rows() == [("a", "1,3", 7.5)]


def test_a_spreadsheets_error_is_no_answer(load):
    assert load(survey(10, "#NULL!", "#DIV/0!"))[1]["q"].to_list() == [10, None, None]


def test_a_later_wave_may_be_the_first_to_tick_two_choices(load):
    load(survey(1, 2))
    assert load(survey(1, 2, "1,3"))[1]["q"].to_list() == ["1", "2", "1,3"]


@pytest.mark.parametrize(
    "line",
    [
        "Total,,many,2.5",
        ",NOON,someone@example.org,2.5",
        "ann,when,score,slept?",
        "ann,2099-01-01T00:00Z,test,test",
        "ann,NOON,x,y,z",
        "gone,NOON,declined,1.5",
    ],
)
def test_a_line_that_is_set_aside_decides_no_type(load, tmp_path, line):
    battery = pd.DataFrame({"participant": ["ann", "gone"], "time": NOON, "level": 1})
    mdf.import_table("battery", battery, tmp_path / "study")
    mdf.withdraw(tmp_path / "study", "gone")
    summary, rows = load(f"participant,time,score,slept\n{line}\nann,NOON,10,yes\n")
    assert rows.rows() == [("ann", NOON, 10, True)] and rows["score"].dtype.is_integer()
    assert summary.losses["lines"].to_list() == [1] and "Unreadable" not in str(summary)


def test_an_unanswered_question_does_not_make_its_line_the_header(load):
    rows = load("kind,pain,mood\na,Some,Low\nb,Some,\n", participant="ann")[1]
    assert rows.columns == ["participant", "kind", "pain", "mood"] and rows.height == 2


def test_a_row_of_units_does_not_make_an_empty_column_unreadable(tmp_path):
    (tmp_path / "in.csv").write_text("participant,time,lat,lon,speed\n,UTC,deg,deg,m/s\na,1521028800,45,9,\n")
    assert mdf.import_table("location", tmp_path / "in.csv", tmp_path / "study").kept == 1


@pytest.mark.parametrize("as_frame", [False, True])
def test_qualtrics_reads_cleanly_and_in_its_own_time_zone(load, as_frame):
    summary, rows = load(QUALTRICS, as_frame, columns=KEYS)
    assert rows.rows() == ANSWERS and summary.losses.is_empty()


def test_qualtrics_under_a_title_and_with_long_questions(load):
    text = "Wave 1\n\n" + QUALTRICS.replace("prompt,\n", "prompt," + "\nand" * 150) + "soon,cy,1,1\n"
    summary, rows = load(text, columns=KEYS)
    assert rows.rows() == ANSWERS
    assert summary.losses["line"].to_list() == [text.count("\n")]


@pytest.mark.parametrize(
    "under",
    [
        "Response ID,User Language,How tense?\n",
        "ResponseId,UserLanguage,How tense?\n{'ImportId': 'a'},{'ImportId': 'b'},{'ImportId': 'c'}\n",
        "{'ImportId': 'a'},{'ImportId': 'b'},{'ImportId': 'c'}\n",
    ],
)
def test_other_forms_of_qualtrics_header_make_no_participant(load, under):
    text = f"ResponseId,UserLanguage,Q1\n{under}R_1,EN,4\n"
    assert load(text, columns={"participant": "ResponseId"})[1].rows() == [("R_1", "EN", 4)]
