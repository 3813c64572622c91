import csv
import gzip
import io
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdf import MdfError
from mdf.readers.csv import cells
from mdf.readers.csv.parser import Conventions
from mdf.readers.csv.table import read_table
from mdf.schema import TABLES, Column, Privacy

BATTERY = TABLES["battery"].columns
CLEAN = "participant,time,level,plugged\n007,2018-03-14 10:00:00,0.5,true\nNA,2018-03-15 11:00:00,1,false\n"
ROWS = [
    ("007", datetime(2018, 3, 14, 9, tzinfo=UTC), 0.5, True),
    ("NA", datetime(2018, 3, 15, 10, tzinfo=UTC), 1.0, False),
]


@pytest.fixture
def read(tmp_path):
    def run(content, columns=BATTERY, mapping=None, **conventions):
        if isinstance(content, str | bytes):
            (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
            content = tmp_path / "t.csv"
        conventions = Conventions(**{"timezone": "Europe/Rome"} | conventions)
        return read_table(content, columns, mapping=mapping, conventions=conventions)

    return run


@pytest.fixture
def column(read):
    def run(kind, values, valid=None, separator=";", **conventions):
        text = "".join(f'"{value}"{separator}a\n' for value in ["x", *values])
        sheet = read(text, [Column("x", kind, Privacy.MEASURE, valid=valid)], **conventions)
        return sheet.rows["x"].to_list()

    return run


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "european": "sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "title": 'Battery, by "person\nTime:,noon\n\n' + CLEAN + ",,,\n  \n",
    "header": CLEAN.replace("participant,time,level", " Participant ID,TIMESTAMP,Level "),
    "spaces": CLEAN.replace(",", ", ").replace("true", '"Yes"').replace("false", "0.0"),
    "padding": CLEAN.replace("\n", ",,\n"),
    "padded data": CLEAN.replace("e\n", "e,\n"),
    "percent": CLEAN.replace("0.5", "50%"),
    "index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, name):
    rows = read(SAVED[name]).rows
    assert rows.select("participant", "time", "level", "plugged").rows() == ROWS
    assert rows["_reason"].count() == 0


def test_bad_lines_are_numbered_and_cost_no_others(read):
    sheet = read(
        b"Title\n\nparticipant,time,level,note\n"
        b'a,1521000000,0.1,"two\nlines"\n\n'
        b'b,1521000000,0.2,"never closed\n'
        b"c,1521000000,0,3,\n"
        b"d,soon,0.4,\n"
        b"participant,time,level,note\n"
        b'e,1521000000,low,5" caf\xe9\n'
        b"Jos\xe9,1521000000,0.5,\n"
        b",1521000000,0.5,\n"
        b"f,15210"
    )
    assert sheet.rows.select("_line", "_lines", "_reason").rows() == [
        (4, 2, None),
        (7, 1, "unmatched quote"),
        (8, 1, "more fields than the header"),
        (9, 1, "unreadable time"),
        (10, 1, "repeats the header"),
        (11, 1, None),
        (12, 1, "participant is not UTF-8 text"),
        (13, 1, "no participant"),
        (14, 1, "fewer fields than the header"),
    ]
    assert (sheet.unused, sheet.nulled) == (["note"], {"level": 1})


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text('a,;"\n é', max_size=6), min_size=1, max_size=5))
def test_any_text_that_csv_writes_comes_back(tmp_path_factory, texts):
    out = io.StringIO()
    csv.writer(out).writerows([["key", "text", "last"], *([i, f"<{t}>", "z"] for i, t in enumerate(texts))])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(out.getvalue().encode())
    found = cells.read_cells(path, ["key"])
    assert found.columns[1].to_list() == [f"<{text}>" for text in texts]
    assert found.places["_lines"].to_list() == [1 + text.count("\n") for text in texts]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text('a,"\n \0', max_size=25))
def test_any_damage_spares_the_other_lines(tmp_path_factory, damage):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text(f"key,value\nfirst,1\n{damage}\nlast,2\n")
    found = cells.read_cells(path, ["key"])
    assert [found.columns[0][0], found.columns[0][-1]] == ["first", "last"]
    assert found.places["_line"][-1] == 4 + damage.count("\n")


def test_spellings_of_one_time(column):
    spellings = [
        *("2018-03-14T15:04:00", "2018-03-14 15:04", "2018/3/14 3:04 PM", "2018-03-14T14:04:00.000Z"),
        *("2018-03-14 09:04:00-0500", "2018-03-14 14:04:00 UTC", "2018-03-14T15:04+01:00[Europe/Rome]"),
        *("14/03/2018 15:04", "14.03.2018, 15.04.00", "14 Mar 2018 15:04", "14-MAR-18 15:04"),
        *("March 14th, 2018 at 3:04 p.m.", "Wed Mar 14 15:04:00 GMT+01:00 2018", "20180314T150400"),
        *("Wed, 14 Mar 2018 14:04:00 GMT", "20180314150400", "201803141504", "2018-03-14 19:34:00+05:30"),
    ]
    assert column("time", spellings) == [datetime(2018, 3, 14, 14, 4, tzinfo=UTC)] * len(spellings)


@pytest.mark.parametrize(
    "epoch", ["1521036240.123", "1521036240123", "1521036240123.0", "1521036240123456", "1521036240123456789"]
)
def test_epoch_units(column, epoch):
    assert column("time", [epoch]) == [datetime(2018, 3, 14, 14, 4, 0, 123000, tzinfo=UTC)]


@pytest.mark.parametrize("dates", [1, 3])
def test_an_epoch_time_among_dates(column, dates):
    cells = ["2018-03-14T14:04:00Z"] * dates + ["1521036240000"]
    assert column("time", cells) == [datetime(2018, 3, 14, 14, 4, tzinfo=UTC)] * (dates + 1)


def test_a_reset_clock_is_not_taken_for_seconds(column):
    times = column("time", ["1521036240000", "1521036241000", "1300000000"])
    assert [time.year for time in times] == [2018, 2018, 1970]


def test_date_order_comes_from_the_column_or_the_option(column):
    def days(*values, **options):
        return [time.date() for time in column("time", values, timezone="UTC", **options)]

    assert days("01/02/2018", "1/13/2018")[0] == date(2018, 1, 2)
    assert days("01/02/2018", "13/1/2018")[0] == date(2018, 2, 1)
    assert days("01/02/2018", date_order="mdy") == [date(2018, 1, 2)]
    assert days("14-03-18 10:00:00", date_order="dmy") == [date(2018, 3, 14)]


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (["01/02/2018"], {"options": ["--date-order"]}, "day or the month first.*date_order=.dmy"),
        (["13/02/2018", "02/13/2018"], {}, "mixes day-first and month-first"),
        (["14-03-18 10:00:00"], {}, "two-digit years"),
        (["2018-03-14 10:00:00"], {"timezone": None}, "no time zone.*timezone="),
        (["43173.5"], {}, "serial numbers"),
        (["1.52104E+12"], {}, "rounded"),
        (["2018-03-14 10:00 CST"], {}, "cannot be read"),
    ],
)
def test_doubtful_times_name_the_line_and_the_cause(column, values, options, cause):
    with pytest.raises(MdfError, match=f"t.csv, line 2: column 'x' .*{cause}"):
        column("time", values, **options)


def test_numbers(column):
    assert column("float", ["1,234", "0,5", "1.234,5", "1e-2", "\u22123", "NA"]) == [
        *(1.234, 0.5, 1234.5, 0.01, -3, None)
    ]
    assert column("float", ["1,234", "2.5", "1,234,567", "1 234"]) == [1234, 2.5, 1234567, 1234]
    assert column("float", ["(4.25)", "4,25-"]) == [-4.25, -4.25]
    assert column("float", ["45,123"], valid=(-90, 90)) == [45.123]
    assert column("float", ["1.234"], separator=",") == [1.234]
    assert column("float", ["1.234"], decimal="comma") == [1234]
    assert column("int", ["3.0", "4", "2,412", "3.5", "inf"]) == [3, 4, 2412, None, None]
    for doubtful in ("1,234", "1.234"):
        with pytest.raises(MdfError, match=r"line 3.*decimals or thousands"):
            column("float", ["7", doubtful])


def test_long_integers_keep_every_digit(column, read):
    assert column("int", [2**53 + 1, "3.0"]) == [2**53 + 1, 3]
    declared = [Column("x", "int", Privacy.MEASURE)]
    assert read(pl.DataFrame({"x": [2**60 + 1]}), declared).rows["x"][0] == 2**60 + 1


def test_a_workbooks_date_joins_its_clock(read):
    frame = pd.DataFrame({"participant": "a", "day": [pd.Timestamp("2018-03-14")], "clock": "10:00"})
    assert read(frame, mapping={"time": "day+clock"}).rows["time"][0] == ROWS[0][1]


def test_frames_and_parquet(read, tmp_path):
    frame = pd.DataFrame({"participant": [7.0, 8.0], "level": ["0.5", 1], "plugged": [1.0, float("nan")]})
    frame.index = pd.DatetimeIndex(["2018-03-14 10:00", "2018-03-15 11:00"], name="time")
    expected = [("7", *ROWS[0][1:]), ("8", ROWS[1][1], 1.0, None)]
    assert read(frame).rows.drop("^_.*$").rows() == expected
    frame.tz_localize("Europe/Rome").astype({"level": float}).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet", timezone=None).rows.drop("^_.*$").rows() == expected
    assert read(pl.LazyFrame({"participant": [7], "time": [1521018000]})).rows["time"][0] == ROWS[0][1]


def test_mapping_wins_and_can_join_a_date_to_a_clock(read):
    text = "who,Date,Time,level,charge\n007,14/03/2018,10:00,3,0.5\n"
    sheet = read(text, mapping={"participant": "WHO", "time": "date+time", "level": "charge"})
    assert sheet.rows.row(0)[:3] == ROWS[0][:3]
    assert sheet.unused == ["level"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"PK\3\4rest", "workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut gzip"),
        (b"PAR1\0\0", "damaged Parquet"),
        (CLEAN.replace("plugged", "level"), "several columns that could be level"),
        ("Secret,2018-03-14 10:00:00,0.5\n", "may lack a header"),
    ],
)
def test_unusable_files(read, content, cause):
    with pytest.raises(MdfError, match=f"t.csv .*{cause}") as error:
        read(content)
    assert "Secret" not in str(error.value)


def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 1000)
    with pytest.raises(MdfError, match="Split it"):
        read(gzip.compress(CLEAN.encode() * 100, mtime=0))
