"""Ways to part rows into training and test. Each depends on its arguments alone."""

import hashlib
from typing import NamedTuple

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError


class Split(NamedTuple):
    """Row numbers, ascending."""

    train: np.ndarray
    test: np.ndarray

    @classmethod
    def testing(cls, is_test: np.ndarray) -> "Split":
        return cls(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def codes(values: pl.Series) -> np.ndarray:
    """Each value's position among the sorted distinct values."""
    known = values.unique().sort()
    return values.replace_strict(known, np.arange(known.len()), return_dtype=pl.Int64).to_numpy()


def random_splits(rows: int, count: int, seed: int, test_share: float = 0.2) -> list[Split]:
    """`count` independent draws of `test_share` of the rows."""
    tested = round(rows * test_share)
    if not 0 < tested < rows:
        raise MdfError(f"Too few rows ({rows}) to hold out {test_share:.0%} of them. Add data to the study.")
    random = np.random.default_rng(seed)
    return [Split.testing(random.permutation(rows) < tested) for _ in range(count)]


def stratified_folds(labels: np.ndarray, count: int, seed: int) -> list[Split]:
    """Folds whose sizes differ by at most one row, overall and within each label."""
    if len(labels) < count:
        raise MdfError(f"Too few rows ({len(labels)}) for {count} folds. Add data to the study.")
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    fold = np.empty(len(labels), dtype=np.int64)
    fold[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % count
    return [Split.testing(fold == number) for number in range(count)]


def participant_folds(participants: pl.Series, count: int, seed: int) -> list[Split]:
    """Folds that keep each participant whole; one per participant if there are fewer than `count`."""
    people = participants.n_unique()
    if people < 2:
        raise MdfError("Folds by participant need at least two participants. Use the protocol `future`.")
    fold = np.random.default_rng(seed).permutation(people)[codes(participants)] % count
    return [Split.testing(fold == number) for number in range(min(count, people))]


def future_split(rows: pl.DataFrame) -> Split:
    """Train on the first two thirds, rounded down, of each `participant`'s distinct values of `day`."""
    day = pl.col("day")
    is_later = (day.rank("dense") > day.n_unique() * 2 // 3).over("participant")
    split = Split.testing(rows.select(is_later).to_series().to_numpy())
    if not len(split.train):
        raise MdfError(
            "No participant has data on two days, so there is nothing earlier to train on. "
            "Add days to the study, or choose another protocol."
        )
    return split


def fingerprint_of(*parts: np.ndarray | pl.DataFrame | pl.Series | str) -> str:
    """A short digest of data and splits, which is the same on any machine and under any study key."""
    digest = hashlib.sha256()
    for part in parts:
        for values in part.get_columns() if isinstance(part, pl.DataFrame) else [part]:
            content = _as_bytes(values)
            digest.update(len(content).to_bytes(8, "little"))
            digest.update(content)
    return digest.hexdigest()[:12]


def _as_bytes(values: np.ndarray | pl.Series | str) -> bytes:
    if isinstance(values, pl.Series) and values.dtype in (pl.String, pl.Categorical, pl.Enum):
        values = values.cast(pl.String).fill_null("\1").str.join("\0").item()
    if isinstance(values, str):
        return values.encode()
    if isinstance(values, pl.Series) and not values.dtype.is_float():
        values = values.to_physical().cast(pl.Int64).fill_null(-(2**63))
    array = np.asarray(values)
    # Computed features can differ in their last bits between machines, and a NaN in its sign.
    if array.dtype.kind == "f":
        return np.nan_to_num(array, nan=-1e30).astype("<f4").tobytes()
    return array.astype("<i8").tobytes()
