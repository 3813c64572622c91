from datetime import UTC, datetime, timedelta

import pytest


@pytest.fixture
def events():
    """Columns from {participant: values}, a minute apart from 09:00 UTC on a day of March 2024."""

    def make(column, by_participant, day=4):
        rows = [(who, value) for who, values in by_participant.items() for value in values]
        nine = datetime(2024, 3, day, 9, tzinfo=UTC)
        return {
            "participant": [who for who, _ in rows],
            "time": [nine + timedelta(minutes=minute) for minute in range(len(rows))],
            column: [value for _, value in rows],
        }

    return make


@pytest.fixture
def layers(events):
    """The tables of a study of a, b, c and d that is small enough to work out by hand.

    Devices found: a 8 (b three times, c once), b 2 (a once), c 2; d's phone logs nothing.
    """
    return {
        "participants": {"participant": list("abcd"), "group": ["x", "x", "y", None]},
        "hardware": events("bluetooth_address", {"a": "A", "b": "B", "c": "C"})
        | {"wifi_p2p_address": ["1", "2", "3"]},
        "bluetooth_scans": events("address", {"a": [*"BBCxyz", None], "b": "Ax", "c": "xy"})
        | {"rssi": [-60, -90, -90, -60, -90, -90, None, -60, -60, -60, -60]},
        "wifi_p2p_scans": events("address", {"a": "29"}),
        "reactions": events("other", {"a": ["b", "b", "outsider-abcdefghijkl", "a"], "b": "ac"}),
        "calls": events("other", {"a": ["c", None, None], "c": "a"}),
        "friendships": {
            "participant": list("baab"),
            "other": list("abcd"),
            "friends": [None, True, False, True],
        },
        "app_events": events("app", {"a": "pppqqr", "b": "qqsspt", "c": "t"}),
    }
