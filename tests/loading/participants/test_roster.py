from datetime import UTC, datetime

import pandas as pd
import pytest

from mdf import MdfError
from mdf.loading.participants.roster import read_roster


@pytest.fixture
def roster(tmp_path):
    def read(text, timezone="Europe/Rome", **options):
        (tmp_path / "roster.csv").write_text(text, encoding="utf-8")
        return read_roster(tmp_path / "roster.csv", timezone, **options)

    return read


def test_a_roster_typed_by_hand(roster):
    notes = []
    rows = roster(
        "\ufeffSpring wave\n\nDevice ID;Participant;Cohort;Enrolled;End date;Phone;Name\n"
        "d1;007;A;01/03/2018;25/03/2018;'+39 333 1234567;Ann\n"
        "d2;007\n"
        ";NA;;;;0333123\n",
        notes=notes,
    )
    start, end = datetime(2018, 2, 28, 23, tzinfo=UTC), datetime(2018, 3, 25, 22, tzinfo=UTC)
    assert rows["end_is_local"][0]
    rows = rows.drop("start_is_local", "end_is_local")
    assert rows.columns[5:] == ["bluetooth_address", "wifi_p2p_address", "number", "account"]
    assert rows.rows() == [
        ("007", "d1", "A", start, end, None, None, "+39 333 1234567", None),
        ("007", "d2", "A", *[None] * 6),
        ("NA", *[None] * 6, "0333123", None),
    ]
    assert notes == ["Roster columns not used, and not stored: 'Name'."]


def test_a_phone_can_change_hands_overnight(roster):
    rows = roster("device,participant,start,end\nd,a,,2018-03-10\nd,b,2018-03-11,\n")
    assert rows["end"][0] == rows["start"][1] == datetime(2018, 3, 10, 23, tzinfo=UTC)


def test_pandas_dates_include_the_last_day():
    frame = pd.DataFrame({"device": ["d"], "participant": [1], "end": pd.to_datetime(["2018-03-10"])})
    assert read_roster(frame, "UTC")["end"].to_list() == [datetime(2018, 3, 11, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("secret2,", "no participant"),
        (",b", "no device"),
        ("SECRET,b,,2018-03-10", "someone else on line 2"),
        ("secret2,a,y", "another group on line 2"),
        ("secret2,A", "letter case"),
        ("secret2,b,,2018-03-10,2018-03-09", "end is not after the start"),
        ("secret2,b,,2018-02-30", "'start' cannot be read"),
        ("secret2,b,,01/02/2018", "day or the month first"),
        ("secret2,b,,,,3.93331E+11", "spreadsheet rounds"),
        ("secret2,b,,,,,extra", "more fields"),
    ],
)
def test_a_bad_line_is_an_error(roster, line, cause):
    with pytest.raises(MdfError, match=f"roster.csv, line 4: .*{cause}") as error:
        roster(f"device,participant,group,start,end,number\nsecret,a,x,,2018-03-10,333\n\n{line}\n")
    assert "secret" not in str(error.value).lower() and "3.93331" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("participant,group\na,x\n", "no `device` column"),
        ("device,name\nd,x\n", "no column for participant"),
        ("device,participant\n", "lists nobody"),
        ("device,participant,start\nd,a,2018-03-01\n", "no time zone"),
    ],
)
def test_an_unusable_roster(roster, text, cause):
    with pytest.raises(MdfError, match=cause):
        roster(text, None)
