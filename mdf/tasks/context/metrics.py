"""From probabilities to predicted labels, scores and confusion counts, for one label per row or several."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from mdf.tasks.context.data.samples import UNREPORTED
from mdf.tasks.metrics import Metrics, auroc, classification_metrics


def prediction_columns(probabilities: np.ndarray, classes: list[str], is_multilabel: bool) -> list[pl.Series]:
    """`predicted`, and `p_<label>`. Of several labels, `predicted` joins those above one half with `+`."""
    if is_multilabel:
        holds = pl.DataFrame(probabilities > 0.5, orient="row")
        names = (
            pl.when(column).then(pl.lit(name)) for column, name in zip(holds.columns, classes, strict=True)
        )
        predicted = holds.select(pl.concat_str(names, separator="+", ignore_nulls=True)).to_series()
    else:
        predicted = pl.Series(classes).gather(probabilities.argmax(axis=1))
    each = (pl.Series(f"p_{name}", p) for name, p in zip(classes, probabilities.T, strict=True))
    return [predicted.alias("predicted"), *each]


def truth_columns(targets: np.ndarray, classes: list[str]) -> list[pl.Series]:
    """`label` or, of several, `label_<name>` with null for unreported."""
    if targets.ndim == 1:
        return [pl.Series("label", classes).gather(targets)]
    each = (pl.Series(f"label_{name}", answers) for name, answers in zip(classes, targets.T, strict=True))
    return [answers.replace(UNREPORTED, None) for answers in each]


def scores(targets: np.ndarray, probabilities: np.ndarray) -> Metrics:
    """AUROC, balanced accuracy and macro F1. Of several labels, the means over those with both answers."""
    if targets.ndim == 1:
        return classification_metrics(targets, probabilities)
    each = [row for row in _against_the_rest(targets, probabilities) if not np.isnan(row["auroc"])]
    names = {"auroc": "auroc", "balanced_accuracy": "balanced_accuracy", "macro_f1": "f1"}
    return {
        ours: float(np.mean([row[name] for row in each])) if each else np.nan for ours, name in names.items()
    }


def per_class(targets: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> list[dict[str, Any]]:
    """The scores of each label against the rest."""
    return [
        {"label": name} | row
        for name, row in zip(classes, _against_the_rest(targets, probabilities), strict=True)
    ]


def confusion(targets: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """`counts` has a row per true label. Its columns are the predicted labels, or the four outcomes."""
    if targets.ndim == 1:
        cells = np.bincount(
            targets * len(classes) + probabilities.argmax(axis=1), minlength=len(classes) ** 2
        )
        return {"rows": classes, "columns": classes, "counts": cells.reshape(len(classes), -1).tolist()}
    counts = [_outcomes(truth, predicted) for truth, predicted, _ in _binary_problems(targets, probabilities)]
    return {"rows": classes, "columns": ["found", "missed", "false_alarm", "rejected"], "counts": counts}


def _binary_problems(targets: np.ndarray, probabilities: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Per label, over the rows that answer it: the truth, the prediction and the probability."""
    best = probabilities.argmax(axis=1)
    for number, probability in enumerate(probabilities.T):
        if targets.ndim == 1:
            yield targets == number, best == number, probability
        else:
            is_known = targets[:, number] != UNREPORTED
            yield targets[is_known, number] == 1, probability[is_known] > 0.5, probability[is_known]


def _outcomes(truth: np.ndarray, predicted: np.ndarray) -> list[int]:
    """The counts of true positives, false negatives, false positives and true negatives."""
    cells = (truth & predicted, truth & ~predicted, ~truth & predicted, ~truth & ~predicted)
    return [int(np.count_nonzero(cell)) for cell in cells]


def _against_the_rest(targets: np.ndarray, probabilities: np.ndarray) -> Iterator[dict[str, Any]]:
    for truth, predicted, probability in _binary_problems(targets, probabilities):
        found, missed, false_alarms, rejected = _outcomes(truth, predicted)
        recall = _share(found, missed)
        yield {
            "samples": found + missed,
            "auroc": auroc(truth, probability),
            "balanced_accuracy": (recall + _share(rejected, false_alarms)) / 2,
            "precision": _share(found, false_alarms),
            "recall": recall,
            "f1": _share(2 * found, missed + false_alarms),
        }


def _share(part: int, rest: int) -> float:
    return part / (part + rest) if part + rest else np.nan
