"""The four methods that every model of every task has."""

from pathlib import Path
from typing import Protocol, Self, TypeVar, runtime_checkable

TrainingSet = TypeVar("TrainingSet", contravariant=True)
Queries = TypeVar("Queries", contravariant=True)
Answers = TypeVar("Answers", covariant=True)


@runtime_checkable
class Model(Protocol[TrainingSet, Queries, Answers]):
    """A model of a task. Any class with these four methods is one, and it need not inherit from this.

    Each task declares the three types: its `TrainingSet`, its `Queries` and what a model answers. A model is
    made with no arguments, anew for each split. Its seed and the task's options come with the training set.

    Example:
        >>> class Constant:
        ...     def fit(self, data):
        ...         return self
        ...
        ...     def predict(self, queries):
        ...         return [0.5] * len(queries)
        ...
        ...     def save(self, folder):
        ...         pass
        ...
        ...     @classmethod
        ...     def load(cls, folder):
        ...         return cls()
        >>> isinstance(Constant(), mdf.models.Model)
        True
    """

    def fit(self, data: TrainingSet, /) -> Self:
        """Learn from a training set. The same data and seed must give the same model.

        Args:
            data: All that may be known before the first query.

        Returns:
            The fitted model, which is usually `self`.
        """

    def predict(self, queries: Queries, /) -> Answers:
        """Answer the task's queries, each from what was known before it. This leaves the model as it was.

        Args:
            queries: What is asked, such as pairs of people or moments.

        Returns:
            The scores or probabilities, in the order of the queries.
        """

    def save(self, folder: Path, /) -> None:
        """Write all that `load` needs, as JSON, text or arrays and never as a pickle.

        Args:
            folder: An existing folder.
        """

    @classmethod
    def load(cls, folder: Path, /) -> Self:
        """Read a model back.

        Args:
            folder: A folder that `save` wrote into.

        Returns:
            A model that predicts as the saved one did.
        """
