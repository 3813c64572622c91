from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from mdf._utils.errors import MdfError
from mdf.loading.quality.validation import check_durations
from mdf.schema import TABLES


def rows(every, durations, column="duration"):
    times = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=every * i) for i in range(len(durations))]
    return pl.DataFrame({"participant": "ann", "time": times, column: durations})


@pytest.mark.parametrize(
    ("table", "given"),
    [
        ("app_events", rows(60, [4_000, 12_000, 30_000, 8_000, 55_000])),  # none is over a day
        ("calls", rows(40_000, [95_000, 20_000, 0, 0])),
        ("app_usage", rows(3600, [40e6, 90e6, 1e6], "foreground_time")),
    ],
)
def test_milliseconds_are_refused(table, given):
    with pytest.raises(MdfError, match=r"must be in seconds.*divide it by 1000"):
        check_durations(TABLES[table], given, "file.csv")
