from datetime import UTC, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mdf import MdfError
from mdf.inputs import open_input, with_id_type
from mdf.schema import TIME

START = datetime(2024, 5, 1, 8, tzinfo=UTC)
TIMES = pl.Series([START + timedelta(minutes=minute) for minute in range(4)], dtype=TIME)
BATTERY = pl.DataFrame({"participant": ["10", "10", "2", "2"], "time": TIMES, "level": [0.9, 0.8, 0.5, 0.4]})


def battery(data, participants=None, **options):
    return (
        open_input(data, table="battery", **options).read("battery", BATTERY.columns, participants).collect()
    )


@pytest.mark.parametrize(
    "given",
    [
        BATTERY,
        BATTERY.lazy(),
        BATTERY.to_pandas(),
        BATTERY.to_pandas().set_index("time"),
        BATTERY.to_pandas().set_index("time").rename_axis(None),
        BATTERY.to_pandas().set_index(["participant", "time"]).rename_axis(["participant", "when"]),
        BATTERY.cast({"participant": pl.Int16}),
        {"battery": BATTERY.to_dicts()},
    ],
)
def test_every_form_of_a_frame_gives_the_same_rows(given):
    assert_frame_equal(battery(given), BATTERY, check_dtypes=False)


def test_columns_are_mapped_in_whichever_frame_has_them():
    theirs = BATTERY.rename({"participant": "who", "level": "charge"}).with_columns(level=pl.lit("low"))
    screen = BATTERY.select("time", who="participant", state=pl.lit("on"))
    data = {"battery": theirs.to_pandas().set_index("who"), "display": screen}
    found = battery(data, columns={"participant": "who", "level": "charge"})
    assert_frame_equal(found, BATTERY, check_dtypes=False)


def test_a_table_may_have_a_mapping_of_its_own():
    screen = BATTERY.select(who="participant", changed="time", state=pl.lit("on"))
    data = {"battery": BATTERY.rename({"participant": "who", "time": "read"}), "display": screen}
    columns = {"participant": "who", "battery": {"time": "read"}, "display": {"time": "changed"}}
    assert_frame_equal(battery(data, columns=columns), BATTERY, check_dtypes=False)
    with pytest.raises(MdfError, match="'display', which has no frame"):
        battery(BATTERY, columns={"display": {"time": "changed"}})


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"level": "charge"}, "No frame has a column 'charge'"),
        ({"charge": "level"}, "mdf's name comes first"),
    ],
)
def test_a_wrong_mapping_is_refused(columns, message):
    with pytest.raises(MdfError, match=message):
        battery(BATTERY, columns=columns)


def test_local_time_is_in_the_zone_of_the_times_unless_one_is_given():
    rome = BATTERY.with_columns(pl.col("time").dt.convert_time_zone("Europe/Rome"))
    assert open_input({"battery": rome}).clock.zone == "Europe/Rome"
    assert open_input({"battery": rome}, moments=BATTERY).clock.zone == "Europe/Rome"
    assert open_input({"battery": rome}, timezone="asia/tokyo").clock.zone == "Asia/Tokyo"
    assert open_input({"battery": BATTERY}).clock.zone == "UTC"
    with pytest.raises(MdfError, match="no time zone"):
        battery(BATTERY.with_columns(pl.col("time").dt.replace_time_zone(None)))
    with pytest.raises(MdfError, match="zone of local time"):
        open_input({"battery": BATTERY.with_columns(pl.col("time").dt.epoch("ms"))}).check_local_time()


def test_ids_come_back_in_their_own_type_and_order():
    opened = open_input({"battery": BATTERY.cast({"participant": pl.Int16})})
    result = opened.restore_ids(pl.DataFrame({"participant": opened.participants}), sort=True)
    assert_frame_equal(result, pl.DataFrame({"participant": [2, 10]}, {"participant": pl.Int16}))
    assert with_id_type(pl.DataFrame({"participant": ["ann"]}), pl.Int64()).item() == "ann"


def test_moments_are_mapped_too_and_give_their_type_of_ids():
    moments = pd.DataFrame({"who": [2]}, index=pd.DatetimeIndex([START]))
    opened = open_input({"battery": BATTERY}, columns={"participant": "who"}, moments=moments)
    assert opened.restore_ids(opened.read_moments()).rows() == [(2, START)]


def test_several_people_are_not_taken_for_one():
    with pytest.raises(MdfError, match="'subject' tells people apart"):
        battery(BATTERY.rename({"participant": "subject"}))


def test_some_participants_and_a_window_are_read():
    assert battery(BATTERY, ["2"])["time"].equals(TIMES[2:])
    first, last = TIMES.dt.epoch("ms")[1:3]
    assert open_input({"battery": BATTERY}).between(first, last).table("battery").collect().height == 2


def test_text_is_tidied_even_where_the_types_are_mdfs_own():
    uses = pl.DataFrame({"participant": "ann", "time": TIMES[:2], "app": [" maps", "maps"]})
    assert open_input({"app_events": uses}).distinct("app_events", "app").to_list() == ["maps"]


@pytest.mark.parametrize("data", [7, None, [BATTERY], BATTERY["level"], {"battery": 7}])
def test_a_wrong_type_is_named(data):
    with pytest.raises(TypeError, match="The argument data"):
        battery(data)
