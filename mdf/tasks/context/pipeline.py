"""All that happens around a context model: picking its columns, filling gaps, and fitting one per label.

A model keeps the contract of `mdf.models.Model`, and may also have these attributes:

- `sees_past = False`, to be given each minute's own features without their past means and the clock.
- `is_thread_safe = True`, to have several splits fitted at once.
- `check(columns)`, which raises an error for damage that predicting a few rows might not show.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from mdf._utils.errors import MdfError
from mdf.models.contract import Model
from mdf.models.storage import load_arrays, save_arrays
from mdf.tasks.context.data.inputs import InputLayout
from mdf.tasks.context.data.samples import UNREPORTED, LabelledSamples
from mdf.tasks.context.data.types import Queries, TrainingSet, sample_per_class
from mdf.tasks.context.models.base import Majority
from mdf.tasks.context.options import Options
from mdf.tasks.context.protocols import validation_mask
from mdf.tasks.splits import codes
from mdf.tasks.task import ModelFactory

FILE = "inputs.npz"
MOST_PER_ANSWER = 5000  # with several labels, the rows of yes and of no on which each is learnt
ROWS_FOR_MEDIANS = 2000


def sees_past(model: Any) -> bool:
    return getattr(model, "sees_past", True)


def columns_for(model: Any, layout: InputLayout) -> np.ndarray:
    """The positions of the inputs that a model is given."""
    return np.arange(len(layout.names) if sees_past(model) else len(layout.features))


@dataclass(frozen=True, eq=False)
class ContextPipeline:
    """One model over all the classes or, if several labels can hold at once, a binary one for each."""

    models: list[Model[TrainingSet, Queries, np.ndarray]]
    seen_classes: list[np.ndarray]  # for each model, the classes that it met in training
    columns: np.ndarray  # the inputs that the models read
    medians: np.ndarray  # stand in for unknown values, but are NaN for columns that had gaps in training
    class_count: int
    is_multilabel: bool

    @classmethod
    def fit(
        cls,
        make_model: ModelFactory,
        samples: LabelledSamples,
        rows: np.ndarray,
        columns: np.ndarray,
        *,
        protocol: str,
        seed: int,
        options: Options,
        threads: int,
    ) -> Self:
        """Learn from some `rows` and `columns` of the samples. No model is shown any others."""
        keys, layout = samples.keys, samples.layout
        is_validation = validation_mask(keys, protocol, rows, seed)
        people = codes(keys["participant"]) if "participant" in keys else np.zeros(keys.height, np.int64)
        class_names = ["no", "yes"] if samples.is_multilabel else samples.classes
        models: list[Model[TrainingSet, Queries, np.ndarray]] = []
        seen_classes = []
        for targets in samples.targets.T if samples.is_multilabel else [samples.targets]:
            used = rows[targets[rows] != UNREPORTED]
            seen, totals = np.unique(targets[used], return_counts=True)
            if len(seen) < 2:  # there is nothing to learn, and a label that nobody reported never holds
                models.append(Majority())
                seen_classes.append(seen if len(seen) else np.zeros(1, np.int64))
                continue
            if samples.is_multilabel:
                used = used[sample_per_class(targets[used], MOST_PER_ANSWER, seed)]
            training = TrainingSet(
                features=samples.matrix[used].take(columns, axis=1),
                labels=seen.searchsorted(targets[used]),
                feature_names=np.array(layout.names)[columns].tolist(),
                is_clock=layout.is_clock[columns],
                classes=[class_names[number] for number in seen],
                class_totals=totals,
                people=people[used],
                is_validation=is_validation[used],
                seed=seed,
                options=options,
                threads=threads,
            )
            model = make_model()
            fitted = model.fit(training)
            models.append(model if fitted is None else fitted)
            seen_classes.append(seen)
        spaced_rows = rows[:: len(rows) // ROWS_FOR_MEDIANS + 1]
        medians = np.median(samples.matrix[spaced_rows][:, columns], axis=0)
        return cls(models, seen_classes, columns, medians, len(samples.classes), samples.is_multilabel)

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        """A column of probabilities per class, or per label. One that training never met has 0."""
        features = matrix.take(self.columns, axis=1)
        np.copyto(features, self.medians, where=np.isnan(features))
        answers = []
        for model, seen in zip(self.models, self.seen_classes, strict=True):
            probabilities = np.zeros((len(features), 2 if self.is_multilabel else self.class_count))
            if len(features):
                probabilities[:, seen] = _checked_answer(model, Queries(features.copy()), len(seen))
            answers.append(probabilities[:, 1:] if self.is_multilabel else probabilities)
        return np.hstack(answers)

    def check(self) -> None:
        for model in self.models:
            if hasattr(model, "check"):
                model.check(len(self.columns))

    def save(self, folder: Path) -> None:
        seen = {f"seen_{number}": classes for number, classes in enumerate(self.seen_classes)}
        save_arrays(folder / FILE, {"columns": self.columns, "typical": self.medians, **seen})
        for number, model in enumerate(self.models):
            (folder / str(number)).mkdir()
            model.save(folder / str(number))

    @classmethod
    def load(cls, folder: Path, model_class: Any, class_count: int, is_multilabel: bool) -> Self:
        arrays = load_arrays(folder / FILE)
        seen_classes = [arrays[f"seen_{number}"] for number in range(class_count if is_multilabel else 1)]
        models = [
            (model_class if len(seen) > 1 else Majority).load(folder / str(number))
            for number, seen in enumerate(seen_classes)
        ]
        return cls(models, seen_classes, arrays["columns"], arrays["typical"], class_count, is_multilabel)


def _checked_answer(model: Any, queries: Queries, class_count: int) -> np.ndarray:
    answer = model.predict(queries)
    try:
        probabilities = np.asarray(answer)
    except (TypeError, ValueError):  # such as lists of unequal lengths
        probabilities = np.asarray(None)
    if probabilities.dtype.kind not in "biuf":
        fault = f"a {type(answer).__name__} that is no array of numbers"
    elif probabilities.shape != (len(queries), class_count):
        fault = f"an array of shape {probabilities.shape}"
    else:
        return probabilities
    raise MdfError(
        f"A context model gives a probability for each of the {len(queries):,} rows and {class_count} "
        f"classes, and {type(model).__name__} gave {fault}."
    )
