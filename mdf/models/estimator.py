"""A user's scikit-learn estimator, as a learner for the tasks that are tables."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mdf._utils.errors import MdfError


def is_estimator(model: Any) -> bool:
    """Whether this follows scikit-learn's conventions, and not mdf's model contract."""
    return hasattr(model, "get_params") and not hasattr(model, "load")


@dataclass(frozen=True, eq=False)
class Estimator:
    """A scikit-learn classifier or pipeline. Fitting makes a copy, so the user's own is never changed."""

    wrapped: Any
    classes: np.ndarray | None = None  # those seen in training
    filling: np.ndarray | None = None  # for each column's gaps, if the estimator takes none

    def fit(self, features: np.ndarray, targets: np.ndarray, seed: int) -> Self:
        """`targets` are classes, numbered from 0. Every `random_state` that was left unset gets the seed."""
        from sklearn.base import clone

        copy = clone(self.wrapped)
        settings = copy.get_params()
        copy.set_params(**{n: seed for n, v in settings.items() if n.endswith("random_state") and v is None})
        filling = None if _takes_gaps(copy) else _medians(features)
        fitted = type(self)(copy, np.unique(targets).astype(int), filling)
        copy.fit(fitted._filled(features), targets.astype(int))
        return fitted

    def predict(self, features: np.ndarray, class_count: int = 2) -> np.ndarray:
        """A column of probabilities for each class. Those that training did not see get 0."""
        from scipy.special import softmax

        features = self._filled(features)
        probabilities = np.zeros((len(features), class_count))
        if hasattr(self.wrapped, "predict_proba"):
            probabilities[:, self.classes] = self.wrapped.predict_proba(features)
        elif hasattr(self.wrapped, "decision_function"):
            margins = self.wrapped.decision_function(features)
            by_class = np.column_stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins
            probabilities[:, self.classes] = softmax(by_class, axis=1)
        else:
            raise MdfError(
                f"{type(self.wrapped).__name__} has no predict_proba or decision_function. Use a classifier."
            )
        return probabilities

    def _filled(self, features: np.ndarray) -> np.ndarray:
        return features if self.filling is None else np.where(np.isnan(features), self.filling, features)


def _takes_gaps(estimator: Any) -> bool:
    from sklearn.utils import get_tags

    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)]) if hasattr(step, "fit")]
    for step in steps:
        if not (hasattr(step, "__sklearn_tags__") and get_tags(step).input_tags.allow_nan):
            return False
        if type(step).__name__.endswith("Imputer"):  # which leaves none for the later steps
            return True
    return True


def _medians(features: np.ndarray) -> np.ndarray:
    known = [column[~np.isnan(column)] for column in features.T]
    return np.array([np.median(values) if len(values) else 0 for values in known], features.dtype)
