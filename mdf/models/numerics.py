"""Numerical steps that several learners share: standardising features, and algebra that rounds alike."""

import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

MOST_DEVIATIONS = 10  # from the mean; a value further out is cut


def column_scale(features: np.ndarray) -> np.ndarray:
    """Each column's mean and standard deviation, as two rows. A constant column's deviation is infinite."""
    is_unknown = np.isnan(features)
    count = np.maximum(len(features) - is_unknown.sum(axis=0), 1)
    values = np.where(is_unknown, np.float64(0), features)
    mean = values.sum(axis=0) / count
    values -= mean
    values[is_unknown] = 0
    deviation = np.sqrt(np.einsum("ij,ij->j", values, values) / count)
    varies = deviation > 1e-7 * np.abs(mean)
    return np.stack([mean, np.where(varies, deviation, np.inf)]).astype(np.float32)


def standardised(
    features: np.ndarray, scale: np.ndarray, limit: float | np.ndarray = MOST_DEVIATIONS
) -> np.ndarray:
    """How many deviations each value lies from its mean in `scale`, cut at `limit`, and 0 where unknown."""
    scaled = features - scale[0]
    scaled /= scale[1]
    np.clip(scaled, -limit, limit, out=scaled)
    scaled[np.isnan(scaled)] = 0
    return scaled


@contextmanager
def reproducible_algebra() -> Iterator[None]:
    """Give BLAS one thread, since its rounding follows their number.

    This holds for the whole process while it lasts, so to fit in several threads, enter it around them too.
    """
    with _thread_pools().limit(limits=1, user_api="blas"), warnings.catch_warnings():
        # Nearly collinear sensors slow the last digits, which move no prediction.
        warnings.filterwarnings("ignore", "lbfgs failed to converge")
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    """Found once, since searching the loaded libraries is slow, and unsafe while a thread imports one."""
    importlib.import_module("scipy.linalg")  # which loads a BLAS of its own
    return ThreadpoolController()
