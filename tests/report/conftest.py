from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

MONDAY = datetime(2018, 5, 7, tzinfo=UTC)


@pytest.fixture
def day():
    """The instant some days after a Monday's midnight."""
    return lambda days: MONDAY + timedelta(days=days)


@pytest.fixture
def logged(day):
    """A participant's rows, every minute or so from one day until another."""

    def make(who, start, end, every="1m", **columns):
        times = pl.datetime_range(day(start), day(end), every, closed="left", time_unit="ms", eager=True)
        return pl.DataFrame({"participant": who, "time": times, **columns})

    return make
