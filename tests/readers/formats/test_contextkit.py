from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdf
from mdf.readers.batch import Origin
from mdf.readers.formats.contextkit.config import probes_by_file
from mdf.readers.formats.contextkit.parsing import MAX_LINE_BYTES, parse, prepare

T = 1522137600000
AT = datetime(2018, 3, 27, 8, tzinfo=UTC)
MAC, MAC2 = "00:00:5E:00:53:01", "00:00:5e:00:53:02"
AXIS = "1.0\t3.0\t2.0\t2.5\t1.0\t2.0\t3.0\t3.0\t1.0E-4\t0.5\tNaN\t14.0\t1.0\tInfinity"
NO_AXIS = "\t".join(["-1.0"] * 14)

# File -> a line after its time, and what the first row must hold.
LINES = {
    "activity.csv": ("1\t2\t3\t4\t5\t6\t7\t18", {"in_vehicle": 1, "still": 5, "walking": 7, "unknown": 18}),
    "audio.csv": (
        "1\t1.0\t0.5\t0.25\t0.0\ttrue\tfalse\t\ttrue\tfalse\ttrue",
        {"ringer_mode": "vibrate", "notification_volume": 0.25, "music_active": True, "speaker_on": False},
    ),
    "battery.csv": ("0.77\t2", {"level": 0.77, "plugged": True, "charger": "usb"}),
    "display.csv": ("3\t1", {"state": "doze", "rotation": 1, "unlocked": None}),
    "location.csv": (
        f"43.5\t10.25\t1.0E-4\t12.0\t30.0\t90.0\t{T}",
        {
            "latitude": 43.5,
            "speed": 0.0001,
            "accuracy": 12.0,
            "altitude": 30.0,
            "bearing": 90.0,
            "fix_time": AT,
        },
    ),
    "weather.csv": (
        f"500\t11.5\t10.0\t13.0\t80\t1012.0\t3.5\t270.0\t75\t0.3\t0\t{T // 1000}\t{T // 1000 + 40000}",
        {"code": 500, "temperature": 11.5, "pressure": 1012.0, "rain": 0.3, "snow": 0.0, "sunrise": AT},
    ),
    "bt_scan.csv": (f"a,{MAC},512,-60\tb,{MAC2},256,-71", {"rssi": -60, "major_class": 512}),
    "bt_conn.csv": (f"car,{MAC},1024,null", {"major_class": 1024}),
    "wifi_scans.csv": (
        f"net,{MAC},3,-51,[WPA2][ESS]2412,true,false\t,{MAC2},0,-90,5180,false,false",
        {"rssi": -51, "frequency": 2412, "connected": True, "configured": False, "level": 3},
    ),
    "wifi_p2p_scans.csv": (f"{MAC}\t{MAC2}", {}),
    "cells.csv": ("1,-1,-95\t3,4711,-101", {"technology": "lte", "cell": None, "rssi": -95}),
    "running_apps.csv": ("com.whatsapp\torg.example", {"app": "com.whatsapp"}),
    "apps_usage.csv": (f"com.whatsapp,{T},90500", {"last_used": AT, "foreground_time": 90.5}),
    "installed_apps.csv": ("com.whatsapp\torg.example", {"app": "com.whatsapp"}),
    "calendar_current_events.csv": (
        f"null\tfalse\t{T}\t{T + 1}\tLesson\t[Room]",
        {"busy": True, "series_start": AT},
    ),
    "multimedia.csv": ("VID_0001.MP4", {"kind": "video"}),
    "hardware_info.csv": (
        f"9774d56d682e549c\t02:00:00:00:00:00\tnull\t{MAC}\tacme\tA1\t\t+393330000001",
        {"wifi_address": None, "wifi_p2p_address": None, "imei": None, "brand": "acme", "model": "A1"},
    ),
    "calls.csv": ("true\t3330000002\tSome Name", {"incoming": True, "duration": None}),
    "sms.csv": ("Bank\ttrue\tfalse\ttrue", {"incoming": False, "has_url": False, "in_contacts": True}),
    "environment_sensors.csv": (
        "\t".join([NO_AXIS, AXIS, NO_AXIS, NO_AXIS]),
        {"temperature_min": None, "light_mean": 2.0, "light_skewness": None, "light_kurtosis": None},
    ),
    "motion_sensors.csv": (
        "\t".join([NO_AXIS] * 7 + [AXIS] + [NO_AXIS] * 7),
        {"gyroscope_y_max": 3.0, "gyroscope_x_max": None, "gyroscope_y_sum_of_squares": 14.0},
    ),
    "position_sensors.csv": ("\t".join([NO_AXIS] * 9 + [AXIS]), {"proximity_p50": 2.0}),
    "activities.csv": (f"{T + 60000}\tLunch", {"start": AT, "label": "Lunch"}),
}
PROBES = probes_by_file({})
NAMES = st.text(st.one_of(st.sampled_from(',"\t\n\r\0 []1a😀'), st.characters(codec="utf-8")), max_size=12)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)


def read(file, *contents):
    probe = PROBES[file]
    logs = [prepare(probe, Origin("x"), c if isinstance(c, bytes) else c.encode()) for c in contents]
    return parse(probe, logs).rows


def whole_lines(rows):
    return rows.filter(pl.col("_reason").is_null().all().over("_origin", "_line"))


def test_every_probe_fills_its_table(write_upload, tmp_path):
    assert LINES.keys() == PROBES.keys()
    upload = write_upload({file: f"{T}\t{line}\n" for file, (line, _) in LINES.items()})
    summary = mdf.ingest(upload, tmp_path / "study")
    assert (summary.kept, summary.duplicate, summary.set_aside) == (23, 0, 0)
    study = mdf.open(tmp_path / "study")
    for file, (_, expected) in LINES.items():
        table = PROBES[file].table
        rows = study.table(table.name).collect()
        assert rows.schema == table.polars_schema
        assert rows.row(0, named=True).items() >= expected.items(), file
        assert rows[table.time_column][0] == AT


def test_missing_weather_groups_are_null(write_upload, tmp_path):
    mdf.ingest(write_upload({"weather.csv": f"{T}" + "\t0" * 13 + "\n"}), tmp_path / "study")
    row = mdf.open(tmp_path / "study").table("weather").collect().row(0, named=True)
    assert [row[name] for name in ("code", "temperature", "humidity", "sunset", "rain")] == [None] * 4 + [0]


@pytest.mark.parametrize("stamp", ["Tue Mar 27 10:00:00 GMT+02:00 2018", "Tue Mar 27 10:00:00 CEST 2018"])
def test_early_builds(stamp):
    rows = read("bt_scan.csv", f"{stamp}\ta, b,{MAC}\tnull,{MAC2}\n")
    assert rows.select("time", "address", "rssi", "_reason").rows() == [
        (AT, MAC, None, None),
        (AT, MAC2, None, None),
    ]


def test_an_address_that_is_no_mac_is_still_an_item():
    assert read("bt_scan.csv", f"{T}\tnull,d41d8cd9,512,-60\n")["address"].to_list() == ["d41d8cd9"]


@pytest.mark.parametrize("file", LINES)
def test_windows_line_ends_and_bom_change_nothing(file):
    line = f"{T}\t{LINES[file][0]}"
    assert read(file, f"\ufeff{line}\r\n{line}\r\n").equals(read(file, f"{line}\n{line}\n"))


@seeded
@given(first=NAMES, second=NAMES)
def test_no_name_shifts_a_field(first, second):
    items = {
        "bt_scan.csv": (f"{first},{MAC},512,-60\t{second},{MAC2},256,-71", "address"),
        "wifi_scans.csv": (
            f"{first},{MAC},3,-60,[ESS]2412,true,true\t{second},{MAC2},0,-71,5180,false,false",
            "bssid",
        ),
    }
    for file, (line, column) in items.items():
        rows = read(file, f"{T}\t{line}\n{T + 1}\t\n")
        assert rows.select(column, "rssi", "_reason").rows() == [
            (MAC, -60, None),
            (MAC2, -71, None),
            (None,) * 3,
        ]
    event = f"null\tfalse\t{T}\t{T + 1}\t{first}x\t[{second}]".replace("]\n", "] \n").replace("]\r\n", "] \n")
    assert read("calendar_current_events.csv", f"{T}\t{event}\n")["busy"].to_list() == [True]


@pytest.mark.parametrize("file", LINES)
def test_a_cut_or_glued_line_never_gives_wrong_values(file):
    line = f"{T}\t{LINES[file][0]}"
    follower = f"{T + 60000}\t{LINES[file][0]}\n"
    columns = [name for name in PROBES[file].table.names if name in read(file, follower).columns]
    right = read(file, line + "\n").select(columns)
    cuts = range(1, len(line) + 1)

    at_the_end = whole_lines(read(file, *(f"{line}\n{line[:cut]}" for cut in cuts)))
    assert at_the_end.filter(_line=1)["_origin"].n_unique() == len(cuts)
    assert at_the_end.filter(_line=2)["_origin"].unique().to_list() in ([], [len(cuts) - 1])
    assert at_the_end.select(columns).unique(maintain_order=True).equals(right)

    # A cut inside the time itself gives an impossible time, which validation sets aside.
    glued = whole_lines(read(file, *(f"{line[:cut]}{follower}{line}\n" for cut in cuts[13:])))
    assert glued["_line"].unique().to_list() == [2]
    assert glued["_origin"].n_unique() == len(cuts[13:])


def test_a_garbage_line_does_not_cost_its_neighbours():
    good = f"{T}\ta,{MAC},512,-60\n"
    rows = read("bt_scan.csv", f"{good}garbage\n{T}\t\nmore garbage\n{good}")
    assert whole_lines(rows)["_line"].to_list() == [1, 3, 5]


def test_an_overlong_line_is_refused_alone():
    good = f"{T}\tcom.a\n"
    rows = read("running_apps.csv", good + f"{T}\t" + "a" * MAX_LINE_BYTES + "\n" + good)
    assert rows.select("_line", "_reason").rows() == [(1, None), (2, "longer than 1 MiB"), (3, None)]


@settings(seeded, max_examples=12)
@given(random=st.randoms(use_true_random=True))
def test_every_line_of_damaged_logs_is_accounted_for(random, tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    (folder / "phone").mkdir()
    lines = {}
    for file, (line, _) in LINES.items():
        content = bytearray("".join(f"{T + random.randrange(9)}\t{line}\n" for _ in range(12)).encode())
        for _ in range(6):
            at = random.randrange(len(content))
            content[at : at + random.randrange(20)] = random.choice(
                [b"", b"\n", b"\t", b"\r", random.randbytes(4)]
            )
        (folder / "phone" / file).write_bytes(content)
        lines[file] = content.count(b"\n") + (not content.endswith(b"\n"))
    mdf.ingest(folder / "phone", folder / "study")
    ledger = mdf.open(folder / "study").table("ledger").collect()
    covered = ledger.select("file", number=pl.int_ranges("line", pl.col("line") + pl.col("lines"))).explode(
        "number"
    )
    for file, count in lines.items():
        assert sorted(covered.filter(file=file)["number"]) == list(range(1, count + 1))


@seeded
@given(st.lists(st.floats(-1e30, 1e30).filter(lambda value: value != -1), min_size=56, max_size=56))
def test_statistics_equal_pythons_own_parsing(values):
    line = "\t".join(repr(value).upper() for value in values)
    rows = read("environment_sensors.csv", f"Tue Mar 27 08:00:00 GMT 2018\t{line}\n")
    assert rows.select("time", "_reason").row(0) == (AT, None)
    assert rows.select(pl.col(pl.Float32)).row(0) == pytest.approx(values, rel=2e-7, abs=1e-37)
