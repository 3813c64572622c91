"""`import_table` as it is called from a notebook."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mdf

NOON_IN_ROME = datetime(2024, 3, 1, 11, tzinfo=UTC)


def battery(zone="Europe/Rome", name=None):
    index = pd.DatetimeIndex(["2024-03-01 12:00"], tz=zone, name=name)
    return pd.DataFrame({"who": [7], "level": [0.5]}, index=index)


def load(lab, frame, **options):
    summary = mdf.import_table("battery", frame, lab.study, columns={"participant": "who"}, **options)
    return summary, lab.rows("battery", "participant", "time")


@pytest.mark.parametrize("name", [None, "time", "recorded"])
def test_a_time_index_gives_the_times_and_a_new_study_its_zone(lab, name):
    summary, rows = load(lab, battery(name=name))
    assert rows == [("7", NOON_IN_ROME)] and mdf.open(lab.study).timezone == "Europe/Rome"
    assert "takes that of the frame's times: Europe/Rome" in str(summary)


def test_an_index_of_people_and_times(lab):
    frame = battery(None).set_index("who", append=True).swaplevel()
    assert load(lab, frame, timezone="Europe/Rome")[1] == [("7", NOON_IN_ROME)]


@pytest.mark.parametrize("name", [None, "recorded"])
def test_a_time_column_comes_before_the_index(lab, name):
    frame = battery("Asia/Tokyo", name).assign(timestamp=[NOON_IN_ROME])
    assert load(lab, frame, timezone="Europe/Rome")[1] == [("7", NOON_IN_ROME)]


def test_a_table_of_ones_own_takes_a_time_index(lab):
    mdf.import_table(
        "mood", battery()[["level"]], lab.study, participant=np.int64(7), privacy={"*": "measure"}
    )
    assert lab.rows("mood", "participant", "time", "level") == [("7", NOON_IN_ROME, 0.5)]


def test_a_study_keeps_its_zone(lab):
    load(lab, battery())
    _, rows = load(lab, pl.from_pandas(battery("Europe/London", "time").reset_index()).lazy())
    assert [time.hour for _, time in rows] == [11, 12] and mdf.open(lab.study).timezone == "Europe/Rome"


def test_utc_does_not_say_where_people_live(lab):
    assert load(lab, battery().tz_convert("UTC"))[1] == [("7", NOON_IN_ROME)]
    assert mdf.open(lab.study).timezone is None


def test_a_remedy_names_the_argument_in_python_and_the_flag_on_the_command_line(lab, cli):
    file = lab.write("in.csv", "participant,time,level\nann,2024-03-01 12:00,0.5\n")
    with pytest.raises(mdf.MdfError, match='timezone="Europe/Rome"'):
        mdf.import_table("battery", file, lab.study)
    assert "--timezone Europe/Rome" in cli("import", "battery", file, "--study", lab.study).err


def test_a_reason_in_the_ledger_is_the_same_from_python(lab):
    lab.write("MDF/user_1/battery.csv", "time,level\n1522137600000,0.5\n")
    file = lab.write("MDF/user_1/display.csv", "time,state\n2024-03-01 12:00,on\n")
    (reason,) = mdf.ingest(file.parents[1], lab.study, format="mdf").losses["reason"]
    assert "--timezone" in reason


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda study: mdf.import_table(battery(), "battery", study), "table"),
        (lambda study: mdf.import_table("battery", [1], study), "source"),
        (lambda study: mdf.import_table("battery", battery(), study, columns=["who"]), "columns"),
        (lambda study: mdf.ingest(7, study), "sources"),
        (lambda study: mdf.ingest(battery(), study), "sources"),
        (lambda study: mdf.ingest([], study, confirm=True), "confirm"),
        (lambda study: mdf.remove(study, 7), "source"),
        (lambda study: mdf.sources(None), "study"),
        (lambda study: mdf.download(["mdf"]), "name"),
    ],
)
def test_a_wrong_type_is_named(lab, call, argument):
    with pytest.raises(mdf.MdfError, match=f"argument {argument} takes"):
        call(lab.study)
    assert not lab.study.exists()
