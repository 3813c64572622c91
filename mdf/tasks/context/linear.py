"""Logistic regression, and the scaling that it shares with the network."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from mdf.tasks.context.classifier import Classifier, Examples


def moments(features: np.ndarray) -> np.ndarray:
    """Each column's mean and standard deviation, as two rows. A constant column's deviation is infinite."""
    is_unknown = np.isnan(features)
    count = np.maximum(len(features) - is_unknown.sum(axis=0), 1)
    values = np.where(is_unknown, np.float64(0), features)
    mean = values.sum(axis=0) / count
    values -= mean
    values[is_unknown] = 0
    spread = np.sqrt(np.einsum("ij,ij->j", values, values) / count)
    return np.stack([mean, np.where(spread > 1e-7 * np.abs(mean), spread, np.inf)]).astype(np.float32)


def standardised(features: np.ndarray, scale: np.ndarray, limit: float | np.ndarray = 10) -> np.ndarray:
    """Deviations from the mean by `moments`, cut at `limit`; 0 where unknown."""
    scaled = features - scale[0]
    scaled /= scale[1]
    np.clip(scaled, -limit, limit, out=scaled)
    scaled[np.isnan(scaled)] = 0
    return scaled


@dataclass(frozen=True, eq=False)
class Logistic(Classifier):
    """Every class has the same total weight, and the penalty is scikit-learn's default."""

    scale: np.ndarray
    limit: np.ndarray
    coefficients: np.ndarray  # a column per class
    intercepts: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        counts = np.bincount(examples.labels)
        return cls.weighted(examples, (counts.mean() / counts)[examples.labels])

    @classmethod
    def weighted(
        cls,
        examples: Examples,
        weights: np.ndarray,
        *,
        penalty: float = 1,
        limit: float = 10,
        emphasis: np.ndarray | None = None,
        damping: float = 0,
        tolerance: float = 1e-4,
    ) -> Self:
        """`emphasis` stretches each standardised column, and so eases its penalty.

        `damping` raises the penalty along the directions in which people differ within a class.
        """
        scale = moments(examples.features)
        stretch = np.ones(scale.shape[1], np.float32) if emphasis is None else emphasis.astype(np.float32)
        scale[1] /= stretch
        inputs = standardised(examples.features, scale, limit * stretch)
        shrunk, directions = _personal_directions(inputs, examples, weights, damping)
        inputs -= inputs @ shrunk @ directions
        fitted = LogisticRegression(C=1 / penalty, tol=tolerance, max_iter=200)
        fitted.fit(inputs, examples.labels, weights)
        coefficients, intercepts = fitted.coef_ - fitted.coef_ @ shrunk @ directions, fitted.intercept_
        if len(intercepts) == 1:  # of two classes, the first is the reference
            coefficients, intercepts = np.vstack([0 * coefficients, coefficients]), np.r_[0, intercepts]
        return cls(scale, limit * stretch, coefficients.T, intercepts)

    def logits(self, features: np.ndarray) -> np.ndarray:
        products = standardised(features, self.scale, self.limit) @ self.coefficients
        return products.astype(np.float64) + self.intercepts

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.logits(features), axis=1)


def _personal_directions(
    inputs: np.ndarray, examples: Examples, weights: np.ndarray, damping: float
) -> tuple[np.ndarray, np.ndarray]:
    """Two factors of the matrix whose removal divides a direction by sqrt(1 + `damping` * v).

    v is the variance, along it, of people's means around their class's, as from the make of their phones.
    """
    if not damping:
        return np.zeros((inputs.shape[1], 0), np.float32), np.zeros((0, inputs.shape[1]), np.float32)

    def means(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals = np.bincount(groups, weights)
        shares = coo_array(((weights / totals[groups]).astype(np.float32), (groups, np.arange(len(groups)))))
        return shares @ inputs, totals / totals.sum()

    classes = examples.labels.max() + 1
    cells, cell_of = np.unique(examples.people * classes + examples.labels, return_inverse=True)
    own, share = means(cell_of)
    offsets = (own - means(examples.labels)[0][cells % classes]) * ~examples.is_clock
    _, spread, directions = np.linalg.svd(offsets * np.sqrt(share)[:, None], full_matrices=False)
    removed = 1 - 1 / np.sqrt(1 + damping * spread**2)
    return (directions.T * removed).astype(np.float32), directions.astype(np.float32)
