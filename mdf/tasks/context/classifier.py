"""What a context model is, and the simplest one."""

from collections.abc import Callable
from typing import Protocol

import numpy as np


class Classifier(Protocol):
    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """One row per sample, one column per class."""


# (features with NaN for unknown, labels numbered from 0 with none skipped, seed) -> the fitted model
Fit = Callable[[np.ndarray, np.ndarray, int], Classifier]


class Majority:
    """Always names the commonest training label."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, seed: int) -> None:
        counts = np.bincount(labels)
        # Class shares would differ between folds, and so move the pooled AUROC off one half.
        self.answer = np.eye(len(counts))[counts.argmax()]

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return np.tile(self.answer, (len(features), 1))
