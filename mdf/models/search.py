"""Random search over a grid of hyperparameters, which the option `search` turns on."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mdf._utils.progress import track

Settings = TypeVar("Settings")
Grid = Mapping[str, Sequence[Any]]


def search(
    defaults: Settings,
    grid: Grid,
    score: Callable[[Settings], float],
    trials: int,
    seed: int,
) -> Settings:
    """The best of the dataclass `defaults` and of `trials` random points of `grid`, or all if it has fewer.

    `score` must use validation data from the training part alone. Higher is better, and NaN is worst.
    """
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    tried = random.Random(seed).sample(points, min(trials, len(points)))
    if not tried:
        return defaults
    candidates = [defaults, *(replace(defaults, **point) for point in tried)]  # type: ignore[type-var]
    return max(track(candidates, "Searching"), key=lambda point: np.nan_to_num(score(point), nan=-np.inf))
