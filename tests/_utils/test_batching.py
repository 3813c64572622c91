import numpy as np
import polars as pl
import pytest

from mdf._utils.batching import batch_slices, batches_of, rows_within, up_to


@pytest.mark.parametrize("make", [list, np.array, pl.Series, lambda values: range(len(values))])
@pytest.mark.parametrize(
    ("length", "expected"), [(5, [[0, 1], [2, 3], [4]]), (4, [[0, 1], [2, 3]]), (0, [[]])]
)
def test_batches_hold_every_row_once_and_in_order(make, length, expected):
    assert [list(batch) for batch in batches_of(make(list(range(length))), 2)] == expected


def test_an_empty_frame_keeps_its_columns():
    frame = pl.DataFrame({"level": [1, 2, 3]})
    for rows in (frame, frame.clear()):
        assert pl.concat(batches_of(rows, 2)).equals(rows)


def test_the_last_slice_stops_at_the_last_row():
    assert list(batch_slices(3, 2)) == [slice(0, 2), slice(2, 3)]


def test_a_batch_has_a_row_however_wide_the_table():
    assert [rows_within(10, width) for width in (0, 3, 11)] == [10, 3, 1]


def test_an_item_over_the_limit_gets_a_batch_of_its_own():
    assert list(up_to(4, ["ab", "cd", "efghi", "j"], len)) == [["ab", "cd"], ["efghi"], ["j"]]
