"""What a link model is, and how one is set up and fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mdf._utils.errors import MdfError
from mdf.models.search import search
from mdf.tasks.links.folds import Course, Describe, Examples
from mdf.tasks.links.known import Known
from mdf.tasks.links.options import Options
from mdf.tasks.metrics import auroc, average_precision
from mdf.tasks.task import NoOptions


class LinkModel:
    """Scores pairs; higher is likelier. Models that learn ahead of time override `fit` and keep a state."""

    defaults: ClassVar[Any] = NoOptions()
    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}

    def __init__(self, settings: Any, seed: int, options: Options) -> None:
        self.settings, self.seed, self.options = settings, seed, options
        self.features: list[str] = []

    def fit(self, course: Course) -> None:
        pass

    def score(self, known: Known, pairs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def importances(self) -> dict[str, float]:
        return {}

    def save(self, folder: Path) -> None:
        pass

    def restore(self, folder: Path) -> None:
        pass

    def check(self) -> None:
        """Raise any error if what `restore` read does not fit the `features`."""

    def examples(self, lessons: list[Examples], describe: Describe) -> tuple[np.ndarray, ...]:
        """Features, labels and weights of all lessons. Sets `features`."""
        if not lessons:
            raise MdfError(
                "There are too few links to learn from: none is left to practise on. Add data to the study, "
                "or choose models that need no training, such as rai."
            )
        described = [lesson.described(describe) for lesson in lessons]
        self.features = list(dict.fromkeys(name for columns in described for name in columns))
        linked = np.concatenate([each.linked for each in lessons])
        matrix = np.empty((len(linked), len(self.features)), np.float32, order="F")
        for column, name in enumerate(self.features):
            matrix[:, column] = np.concatenate(
                [
                    columns[name] if name in columns else np.full(len(lesson.pairs), np.nan)
                    for lesson, columns in zip(lessons, described, strict=True)
                ]
            )
        weights = [np.ones(len(each.pairs)) if each.weight is None else each.weight for each in lessons]
        return matrix, linked, np.concatenate(weights)

    def matrix(self, known: Known, pairs: np.ndarray, describe: Describe) -> np.ndarray:
        """The `features` of these pairs; NaN for those that this study lacks."""
        matrix = np.full((len(pairs), len(self.features)), np.nan, np.float32, order="F")
        for name, values in describe(known, pairs):
            if name in self.features:
                matrix[:, self.features.index(name)] = values
        return matrix


def chosen_settings(kind: type[LinkModel], course: Course, seed: int, options: Options) -> Any:
    """The defaults, changed as the user asked; and with `search`, the best of them on validation data."""
    given = {name: value for name, value in options.named_settings().items() if name in asdict(kind.defaults)}
    settings = replace(kind.defaults, **given)
    grid = {name: values for name, values in kind.grid.items() if name not in given}
    if not (options.search and grid):
        return settings
    fold = course.validation()
    test = fold.test()
    known = test.known()

    def score(candidate: Any) -> float:
        model = kind(candidate, seed, options)
        model.fit(fold.course)
        metric = auroc if known.coming is None else average_precision
        return metric(test.linked, model.score(known, test.pairs))

    return search(settings, grid, score, options.search, seed)
