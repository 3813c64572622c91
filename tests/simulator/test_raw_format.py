"""The uploads, read with the standard library alone, against the format and the truth."""

import re
import zipfile
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

MAC = r"(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}"
FIELDS = {
    "activity": 8,
    "audio": 11,
    "battery": 2,
    "display": 2,
    "location": 7,
    "weather": 13,
    "multimedia": 1,
    "hardware_info": 8,
    "sms": 4,
    "environment_sensors": 56,
    "motion_sensors": 210,
    "position_sensors": 140,
}
ITEMS = {
    "bt_scan": rf".*?,{MAC},\d+,-?\d+",
    "bt_conn": rf".*?,{MAC},\d+,null",
    "wifi_scans": rf".*?,{MAC},[0-3],-\d+,(?:\[[^]]+\])*\d{{4}},(?:true|false),(?:true|false)",
    "wifi_p2p_scans": MAC,
    "cells": r"[0-3],-?\d+,-\d+",
    "running_apps": r"[\w.]+",
    "installed_apps": r"[\w.]+",
    "apps_usage": r"[\w.]+,\d{13},\d+",
    "calendar_current_events": r"null\tfalse\t\d{13}\t\d{13}\t.+?\t\[.*?\]",
    "calls": r"(?:true|false)\t\+?\d+\t.+",
}
PERIODS = {
    60: "activity audio battery bt_scan cells calendar_current_events environment_sensors motion_sensors "
    "position_sensors",
    120: "wifi_p2p_scans",
    300: "location running_apps",
    3600: "weather apps_usage installed_apps hardware_info",
}


def times(lines):
    return np.array([int(line[:13]) for line in lines])


def test_uploads_have_the_real_names_and_sizes(simulated):
    sizes = []
    for path in simulated.uploads.iterdir():
        assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}_\d{10}\.zip", path.name)
        with zipfile.ZipFile(path) as archive:
            sizes.append(sum(member.file_size for member in archive.infolist()))
    assert min(sizes) >= 2e6 and max(sizes) <= 5e6
    assert (len(sizes), sum(sizes)) == (simulated.upload_count, simulated.unpacked_bytes)
    assert 2 < simulated.unpacked_bytes / simulated.zipped_bytes < 5


def test_all_22_logs_parse_to_the_counts_in_the_truth(simulated, raw_lines, true_table):
    assert {file for _, file in raw_lines} == {f"{name}.csv" for name in FIELDS | ITEMS}
    assert len(FIELDS | ITEMS) == 22
    counted = []
    for (participant, file), lines in sorted(raw_lines.items()):
        name, enrolled = file.removesuffix(".csv"), times(raw_lines[participant, "battery.csv"]).min()
        current = [line for line in lines if int(line[:13]) > enrolled - 60_000]
        kept = set(current)
        if name in FIELDS:
            assert {line.count("\t") for line in kept} == {FIELDS[name]}
            rows = len(kept)
        else:
            item, rows = re.compile(rf"\t{ITEMS[name]}(?=\t|$)"), 0
            for line in kept:
                rest, found = item.subn("", line[13:])
                assert rest == ("" if found else "\t")
                rows += max(found, 1)
        early, duplicate = len(lines) - len(current), len(current) - len(kept)
        counted.append((participant, file, len(lines), len(kept), duplicate, early, rows))
    assert true_table("logs").rows() == counted
    assert simulated.lines == sum(map(len, raw_lines.values()))


def test_probes_keep_their_periods(raw_lines):
    for period, names in PERIODS.items():
        for name in names.split():
            gaps = np.diff(times(raw_lines["p01", f"{name}.csv"])) / 1000
            assert np.median(gaps) == pytest.approx(period, abs=0.1)
    gaps = np.diff(times(raw_lines["p01", "wifi_scans.csv"])) / 60_000
    assert np.isin(gaps.round(), [3, 4]).mean() > 0.99


def test_statistics_agree_with_each_other_and_are_spelled_by_java(raw_lines):
    fields = [
        field for line in raw_lines["p01", "motion_sensors.csv"][:300] for field in line.split("\t")[1:]
    ]
    assert all(re.fullmatch(r"-?\d+\.\d+|-?[1-9]\.\d+E-?\d+", field) for field in fields)
    assert all(("E" in field) == (not 1e-3 <= abs(float(field)) < 1e7) for field in fields)
    axes = np.array(fields, float).reshape(-1, 14)
    sampled = axes[(axes != -1).any(axis=1)]
    assert 0 < len(sampled) < len(axes)
    low, high, mean, quadratic, q1, q2, q3, q4, variance, population, _, squares, deviation, _ = sampled.T
    assert (np.diff([low, q1, q2, q3, high], axis=0) >= 0).all() and (high == q4).all()
    assert ((low < mean) & (mean < high)).all()
    np.testing.assert_allclose(
        [deviation**2, population * 200 / 199, quadratic**2, squares / 200],
        [variance, variance, mean**2 + population, quadratic**2],
    )


def test_sightings_resolve_through_the_hardware_logs_to_the_true_contacts(raw_lines, true_table):
    owner = {}
    for (participant, file), lines in raw_lines.items():
        if file == "hardware_info.csv":
            owner |= dict.fromkeys(lines[0].lower().split("\t")[3:5], participant)
    seen = {
        (participant, int(line[:13]), owner[address], sensor)
        for file, sensor in (("bt_scan.csv", "bluetooth"), ("wifi_p2p_scans.csv", "wifi_direct"))
        for participant in set(owner.values())
        for line in raw_lines[participant, file]
        for address in re.findall(MAC, line.lower())
        if address in owner
    }
    contacts = true_table("contacts")
    assert seen == set(contacts.rows()) and len(seen) > 1000
    during = contacts.join(true_table("encounters"), on=["participant", "other"]).filter(
        pl.col("time").is_between("start", pl.col("end") + 65_000)
    )
    assert during.select(contacts.columns).n_unique() == len(contacts)


def test_running_apps_are_the_uses_of_the_previous_five_minutes(raw_lines, true_table):
    uses = true_table("app_uses").filter(participant="p01")
    time, app = uses["time"].to_numpy(), uses["app"].to_numpy()
    for line in raw_lines["p01", "running_apps.csv"]:
        now = int(line[:13])
        assert set(line.split()[1:]) == set(app[(time > now - 300_000) & (time < now)])


def test_a_call_between_participants_is_in_both_logs(raw_lines):
    number = {
        participant: lines[0][-10:] for (participant, file), lines in raw_lines.items() if "hardware" in file
    }
    sides = defaultdict(set)
    for participant, own in number.items():
        for time, incoming, other, *_ in (line.split("\t") for line in raw_lines[participant, "calls.csv"]):
            if other[-10:] in number.values():
                sides[time].add((own, other[-10:], incoming))
    both = [sorted(pair, key=lambda side: side[2]) for pair in sides.values() if len(pair) == 2]
    assert len(both) > len(sides) / 2
    assert all(made[:2] == taken[1::-1] and (made[2], taken[2]) == ("false", "true") for made, taken in both)


def test_the_planted_faults_are_there(simulated, raw_lines, true_table):
    assert pl.read_csv(simulated.roster)["participant"].to_list() == ["p01", "p02", "p02", "p03", "p04"]
    [(participant, _, file, stopped, _)] = true_table("faults").filter(fault="stopped_log").rows()
    assert times(raw_lines[participant, file]).max() < stopped
    assert times(raw_lines[participant, "battery.csv"]).max() > stopped + 86_400_000

    [resent] = true_table("uploads").filter("resent")["upload"]
    content = (simulated.uploads / resent).read_bytes()
    assert sum(path.read_bytes() == content for path in simulated.uploads.glob(f"{resent[:36]}*")) == 2

    assert true_table("logs").filter(file="calls.csv")["before_enrolment"].min() > 0
    assert len(true_table("sensing")) > 5
    networks = "".join("".join(lines) for (_, file), lines in raw_lines.items() if file == "wifi_scans.csv")
    assert all(awkward in networks for awkward in ('Bar, "', "Caffè\t", "🏠"))
