"""What a context model is given: a `TrainingSet` to fit on, and `Queries` to classify."""

from dataclasses import dataclass, replace

import numpy as np

from mdf.tasks.context.options import Options
from mdf.tasks.splits import stratified_folds

RANDOM_VALIDATION_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Queries:
    """Rows to classify. A model answers with a row of probabilities for each, and a column per class.

    In a benchmark the rows are shuffled, and say neither whose they are nor when. Under the protocols
    `participants` and `future`, a user's model gets each person's minutes one by one, in order of time.

    Attributes:
        features: A row per sample, with the columns of `TrainingSet.features`. NaN is unknown.
    """

    features: np.ndarray

    def __len__(self) -> int:
        return len(self.features)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training rows of one classification, which hold at least two classes.

    Where several labels can hold at once, each label gets a model of its own, with the classes no and yes.

    Attributes:
        features: A row per sample and a column per feature, as 32-bit floats. NaN is unknown.
        labels: Each row's class, numbered from 0 with none skipped.
        feature_names: The name of each column.
        is_clock: Which columns tell the time of day or of the week.
        classes: The name of each class.
        class_totals: How many training rows each class had before any were sampled.
        people: Each row's participant, numbered. All are 0 if the samples name nobody.
        is_validation: The rows to hold out for choosing settings: whole people or later days, as the
            protocol tests. None is marked if the samples have neither.
        seed: For whatever the model draws at random.
        options: The task's options, such as `search`.
        threads: How many threads the fit may use.

    Example:
        A model that gives every row the share of each class in training:

        >>> import numpy as np
        >>> class Prior:
        ...     def fit(self, training):
        ...         self.shares = np.bincount(training.labels) / len(training)
        ...         return self
        ...
        ...     def predict(self, queries):
        ...         return np.tile(self.shares, (len(queries), 1))
    """

    features: np.ndarray
    labels: np.ndarray
    feature_names: list[str]
    is_clock: np.ndarray
    classes: list[str]
    class_totals: np.ndarray
    people: np.ndarray
    is_validation: np.ndarray
    seed: int
    options: Options
    threads: int = 1

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "TrainingSet":
        """Select some of the rows.

        Args:
            rows: Their positions, or a mask.

        Returns:
            A training set with only those.
        """
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            people=self.people[rows],
            is_validation=self.is_validation[rows],
        )

    def validation(self, *, or_random: bool = False) -> tuple["TrainingSet", "TrainingSet"] | None:
        """Split the rows by `is_validation`, for choosing settings.

        Args:
            or_random: Whether to hold out a random fifth if no row is marked.

        Returns:
            The rows to fit on, which hold every class, and the rows to validate on. None if the latter
            would hold fewer than two classes.
        """
        is_held = self.is_validation.copy()
        if or_random and not is_held.any() and len(self) >= RANDOM_VALIDATION_FOLDS:
            is_held[stratified_folds(self.labels, RANDOM_VALIDATION_FOLDS, self.seed)[0].test] = True
        is_held &= np.isin(self.labels, self.labels[~is_held])
        if len(np.unique(self.labels[is_held])) < 2:
            return None
        return self.take(~is_held), self.take(is_held)


def sample_per_class(labels: np.ndarray, most: int, seed: int) -> np.ndarray:
    """The positions, ascending, of up to `most` random rows of every class."""
    random = np.random.default_rng(seed)
    drawn = [random.permutation(np.flatnonzero(labels == label))[:most] for label in np.unique(labels)]
    return np.sort(np.concatenate(drawn))
