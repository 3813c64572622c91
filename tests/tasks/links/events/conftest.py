from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

START = datetime(2024, 3, 4, tzinfo=UTC)


@pytest.fixture
def columns():
    """The columns of a table, from rows of (participant, other, second)."""

    def make(rows, **further):
        first, second, seconds = zip(*rows, strict=True)
        times = [START + timedelta(seconds=int(each)) for each in seconds]
        return {"participant": [*map(str, first)], "other": [*map(str, second)], "time": times} | further

    return make


@pytest.fixture
def conversations():
    """1,600 events over 11 days, in runs of eight turns each between two of 39 people."""
    random, rows = np.random.default_rng(0), []
    for number in range(200):
        pair = [f"p{person:02}" for person in random.choice(40, 2, replace=False)]
        rows += [(pair[turn % 2], pair[1 - turn % 2], number * 4800 + turn * 100) for turn in range(8)]
    return rows


@pytest.fixture
def study(make_study, columns, conversations):
    return make_study(reactions=columns(conversations))
