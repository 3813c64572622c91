from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from mdf.study.timeline import Spans, Timeline, medians

PEOPLE, TIMES = [0, 0, 3, 4999], [0, 61_500, 1_700_000_000_999, Timeline.LAST_TIME]
AT = Timeline.position(np.array(PEOPLE), np.array(TIMES))


@pytest.mark.parametrize(
    "apply",
    [
        lambda function: [function(at) for at in AT.tolist()],
        lambda function: function(AT).tolist(),
        lambda function: function(pl.Series(AT)).to_list(),
        lambda function: pl.DataFrame({"at": AT}).select(function(pl.col("at"))).to_series().to_list(),
    ],
    ids=["int", "numpy", "series", "expression"],
)
def test_a_position_comes_apart_in_every_library(apply):
    assert apply(Timeline.person) == PEOPLE
    assert apply(Timeline.time) == TIMES
    assert apply(lambda at: at - Timeline.start(at)) == TIMES
    assert apply(lambda at: Timeline.person(Timeline.end(at) - 1)) == PEOPLE
    assert apply(lambda at: Timeline.time(Timeline.end(at))) == [0] * 4
    assert apply(lambda at: Timeline.time(Timeline.floor(at, 60_000)))[:3] == [0, 60_000, 1_699_999_980_000]


def test_a_time_out_of_range_stays_with_its_person():
    times = pl.Series([datetime(year, 1, 1, tzinfo=UTC) for year in (1960, 2024, 2300)])
    at = pl.select(Timeline.of_datetime(pl.lit(2, pl.UInt8), pl.lit(times))).to_series()
    assert Timeline.person(at).to_list() == [2, 2, 2]
    assert pl.select(Timeline.datetime(pl.lit(at))).to_series().dt.year().to_list() == [1970, 2024, 2248]


def test_each_persons_positions_are_found():
    assert Timeline.bounds(AT[:3]).tolist() == [0, 2, 2, 2, 3]
    assert Timeline.bounds(AT[:0], people=2).tolist() == [0, 0, 0]
    assert Timeline.is_first(AT).tolist() == [True, False, True, True]
    assert Timeline.is_last(AT).tolist() == [False, True, True, True]
    assert medians(np.array([2, 0, 2, 2, 2]), np.array([9, 5, 1, 7, 3]), people=4).tolist() == [5, 0, 3, 0]


@pytest.mark.parametrize("seed", range(5))
def test_spans_agree_with_sets_of_instants(seed):
    def instants(spans):
        return {at for start, end in zip(spans.start, spans.end, strict=True) for at in range(start, end)}

    random = np.random.default_rng(seed)
    a, b = (Spans.of(start, start + random.integers(1, 9, 8)) for start in random.integers(0, 80, (2, 8)))
    assert instants(a & b) == instants(a) & instants(b)
    assert instants(a - b) == instants(a) - instants(b)
    assert instants(Spans.union(a, b)) == instants(a) | instants(b)
    assert a.within(np.array([20]), np.array([50])).item() == len(instants(a) & set(range(20, 50)))
