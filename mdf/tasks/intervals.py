"""95% intervals for scores between 0, or some other `lowest` value, and 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtrit

from mdf.tasks.metrics import Metrics
from mdf.tasks.splits import codes

Score = Callable[[np.ndarray], Metrics]  # from a mask of rows
MOST_BLOCKS = 50  # bounds the cost for a thousand participants; Student's t has all but settled by then


@dataclass(frozen=True)
class Estimate:
    """Scores, and the intervals of those that have one."""

    metrics: Metrics
    intervals: dict[str, tuple[float, float]]


def averaged(runs: Sequence[Metrics], lowest: float = 0) -> Estimate:
    """The mean over days or seeds, with Student's interval. A run in which a score is NaN does not count."""
    metrics, intervals = {}, {}
    for name in runs[0]:
        values = _defined(runs, name)
        metrics[name] = float(values.mean()) if len(values) else np.nan
        if len(values) > 1:
            intervals[name] = _around(
                metrics[name], values.std(ddof=1) / np.sqrt(len(values)), len(values), lowest
            )
    return Estimate(metrics, intervals)


def pooled(score: Score, units: np.ndarray, lowest: float = 0) -> Estimate:
    """The score of all rows together, with a jackknife interval that leaves out one unit at a time.

    `score` takes a mask of rows, and `units` numbers each row's participant, day or fold. Rows of one unit
    are alike, so an interval over rows would be far too narrow. Past 50, units are dealt into 50 blocks.
    """
    metrics = score(np.ones(len(units), dtype=bool))
    blocks = np.unique(units, return_inverse=True)[1] % MOST_BLOCKS
    runs = [score(blocks != block) for block in range(blocks.max() + 1)] if blocks.any() else []
    intervals = {}
    for name, value in metrics.items():
        values = _defined(runs, name)
        if len(values) == len(runs) > 1:
            intervals[name] = _around(value, values.std() * np.sqrt(len(values) - 1), len(values), lowest)
    return Estimate(metrics, intervals)


def independent_units(rows: pl.DataFrame) -> tuple[str, np.ndarray]:
    """The units of an interval, and each row's: its `participant` or, if all are one, its `day`."""
    if rows["participant"].n_unique() > 1:
        return "participants", codes(rows["participant"])
    return "days", codes(rows["day"])


def _defined(runs: Sequence[Metrics], name: str) -> np.ndarray:
    values = np.array([run[name] for run in runs])
    return values[~np.isnan(values)]


def _around(value: float, standard_error: float, count: int, lowest: float) -> tuple[float, float]:
    margin = float(stdtrit(count - 1, 0.975) * standard_error)
    return max(value - margin, float(lowest)), min(value + margin, 1.0)
