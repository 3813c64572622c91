import numpy as np
import polars as pl
import pytest

from mdf import MdfError
from mdf.tasks.splits import future_split, participant_folds, random_splits, stratified_folds


def assert_partition(splits, rows):
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(rows))
    for split in splits:
        assert sorted([*split.train, *split.test]) == list(range(rows))


def test_stratified_folds_share_out_every_label():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [50, 10, 3]))
    splits = stratified_folds(labels, 5, seed=0)
    assert_partition(splits, 63)
    counts = np.array([np.bincount(labels[split.test], minlength=3) for split in splits])
    assert counts[:, :2].tolist() == [[10, 2]] * 5
    assert sorted(counts[:, 2]) == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(("people", "folds"), [(12, 5), (3, 3)])
def test_participant_folds_keep_people_whole_in_any_row_order(people, folds):
    codes = pl.Series([f"p{n % people}" for n in range(120)])
    splits = participant_folds(codes, 5, seed=1)
    assert len(splits) == folds
    assert_partition(splits, 120)
    for split, other in zip(splits, participant_folds(codes.reverse(), 5, seed=1), strict=True):
        assert not set(codes[split.train]) & set(codes[split.test])
        assert set(codes[split.test]) == set(codes.reverse()[other.test])


def test_future_split_counts_active_days_and_rounds_down():
    rows = pl.DataFrame({"participant": list("aaaaabbbc"), "day": [40, 1, 2, 2, 30, 5, 6, 7, 1]})
    assert future_split(rows).test.tolist() == [0, 4, 7, 8]


def test_random_splits_follow_the_seed():
    first, second = random_splits(100, 2, seed=0)
    assert (len(first.train), len(first.test)) == (80, 20)
    assert first.test.tolist() == random_splits(100, 1, seed=0)[0].test.tolist()
    assert second.test.tolist() != first.test.tolist() != random_splits(100, 1, seed=1)[0].test.tolist()


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        (lambda: random_splits(2, 1, 0), "Too few rows"),
        (lambda: stratified_folds(np.arange(4), 5, 0), "Too few rows"),
        (lambda: participant_folds(pl.Series(["a", "a"]), 5, 0), "two participants"),
        (lambda: future_split(pl.DataFrame({"participant": ["a", "b"], "day": [1, 2]})), "two days"),
    ],
)
def test_too_little_data_is_refused(split, cause):
    with pytest.raises(MdfError, match=cause):
        split()
