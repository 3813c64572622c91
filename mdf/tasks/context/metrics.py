"""From probabilities to predicted labels, scores and confusion counts, for one label per row or several."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from mdf.tasks.context.data.samples import UNREPORTED
from mdf.tasks.metrics import Metrics, auroc


class Guesses(NamedTuple):
    """What a model says of some rows. Both arrays have a column for each label."""

    named: np.ndarray  # whether the label is predicted
    probabilities: np.ndarray | None  # None for a file that gives labels alone

    @classmethod
    def of(cls, probabilities: np.ndarray, is_multilabel: bool) -> Self:
        """Name the likeliest label or, of several, those above one half."""
        if is_multilabel:
            return cls(probabilities > 0.5, probabilities)
        return cls(probabilities.argmax(axis=1)[:, None] == np.arange(probabilities.shape[1]), probabilities)

    def take(self, rows: np.ndarray) -> "Guesses":
        return Guesses(self.named[rows], None if self.probabilities is None else self.probabilities[rows])


def prediction_columns(guesses: Guesses, classes: list[str], is_multilabel: bool) -> list[pl.Series]:
    """`predicted`, and `p_<label>`. Of several labels, `predicted` joins those that hold with `+`."""
    if is_multilabel:
        holds = pl.DataFrame(guesses.named, orient="row")
        names = (
            pl.when(column).then(pl.lit(name)) for column, name in zip(holds.columns, classes, strict=True)
        )
        predicted = holds.select(pl.concat_str(names, separator="+", ignore_nulls=True)).to_series()
    else:
        predicted = pl.Series(classes).gather(guesses.named.argmax(axis=1))
    if guesses.probabilities is None:
        return [predicted.alias("predicted")]
    each = (pl.Series(f"p_{name}", p) for name, p in zip(classes, guesses.probabilities.T, strict=True))
    return [predicted.alias("predicted"), *each]


def truth_columns(targets: np.ndarray, classes: list[str]) -> list[pl.Series]:
    """`label` or, of several, `label_<name>` with null for unreported."""
    if targets.ndim == 1:
        return [pl.Series("label", classes).gather(targets)]
    each = (pl.Series(f"label_{name}", answers) for name, answers in zip(classes, targets.T, strict=True))
    return [answers.replace(UNREPORTED, None) for answers in each]


def scores(targets: np.ndarray, guesses: Guesses) -> Metrics:
    """AUROC, balanced accuracy and macro F1, as means over the labels for which they are defined."""
    accuracy = "recall" if targets.ndim == 1 else "balanced_accuracy"
    each = [row for row in _against_the_rest(targets, guesses) if not np.isnan(row[accuracy])]
    names = {"auroc": "auroc", "balanced_accuracy": accuracy, "macro_f1": "f1"}
    return {
        ours: float(np.mean([row[name] for row in each])) if each else np.nan for ours, name in names.items()
    }


def per_class(targets: np.ndarray, guesses: Guesses, classes: list[str]) -> list[dict[str, Any]]:
    """The scores of each label against the rest."""
    return [
        {"label": name} | row for name, row in zip(classes, _against_the_rest(targets, guesses), strict=True)
    ]


def confusion(targets: np.ndarray, guesses: Guesses, classes: list[str]) -> dict[str, Any]:
    """`counts` has a row per true label. Its columns are the predicted labels, or the four outcomes."""
    if targets.ndim == 1:
        cells = np.bincount(
            targets * len(classes) + guesses.named.argmax(axis=1), minlength=len(classes) ** 2
        )
        return {"rows": classes, "columns": classes, "counts": cells.reshape(len(classes), -1).tolist()}
    counts = [_outcomes(truth, predicted) for truth, predicted, _ in _binary_problems(targets, guesses)]
    return {"rows": classes, "columns": ["found", "missed", "false_alarm", "rejected"], "counts": counts}


def _binary_problems(targets: np.ndarray, guesses: Guesses) -> Iterator[tuple[Any, ...]]:
    """Per label, over the rows that answer it: the truth, the prediction and any probability."""
    for number, named in enumerate(guesses.named.T):
        rows = slice(None) if targets.ndim == 1 else targets[:, number] != UNREPORTED
        truth = targets == number if targets.ndim == 1 else targets[rows, number] == 1
        yield (
            truth,
            named[rows],
            None if guesses.probabilities is None else guesses.probabilities[rows, number],
        )


def _outcomes(truth: np.ndarray, predicted: np.ndarray) -> list[int]:
    """The counts of true positives, false negatives, false positives and true negatives."""
    cells = (truth & predicted, truth & ~predicted, ~truth & predicted, ~truth & ~predicted)
    return [int(np.count_nonzero(cell)) for cell in cells]


def _against_the_rest(targets: np.ndarray, guesses: Guesses) -> Iterator[dict[str, Any]]:
    for truth, predicted, probability in _binary_problems(targets, guesses):
        found, missed, false_alarms, rejected = _outcomes(truth, predicted)
        recall = _share(found, missed)
        yield {
            "samples": found + missed,
            "auroc": np.nan if probability is None else auroc(truth, probability),
            "balanced_accuracy": (recall + _share(rejected, false_alarms)) / 2,
            "precision": _share(found, false_alarms),
            "recall": recall,
            "f1": _share(2 * found, missed + false_alarms),
        }


def _share(part: int, rest: int) -> float:
    return part / (part + rest) if part + rest else np.nan
