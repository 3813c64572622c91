"""From probabilities to answers, scores and confusion counts, for one label per row or for several."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from mdf.tasks.context.recogniser import UNREPORTED
from mdf.tasks.metrics import Metrics, auroc, classification_metrics


def answer_columns(probabilities: np.ndarray, classes: list[str], is_multiple: bool) -> list[pl.Series]:
    """`predicted`, and `p_<label>`. Of several labels, `predicted` joins those above one half with `+`."""
    if is_multiple:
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
    """Of several labels, the means over those whose reported rows hold both answers."""
    if targets.ndim == 1:
        return classification_metrics(targets, probabilities)
    each = [row for row in _against_the_rest(targets, probabilities) if not np.isnan(row["auroc"])]
    names = {"auroc": "auroc", "balanced_accuracy": "balanced_accuracy", "macro_f1": "f1"}
    return {
        ours: float(np.mean([row[name] for row in each])) if each else np.nan for ours, name in names.items()
    }


def per_class(targets: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> list[dict[str, Any]]:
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
    counts = [_outcomes(truth, named) for truth, named, _ in _questions(targets, probabilities)]
    return {"rows": classes, "columns": ["found", "missed", "false_alarm", "rejected"], "counts": counts}


def _questions(targets: np.ndarray, probabilities: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Per label, over the rows that answer it: the truth, the prediction and the probability."""
    best = probabilities.argmax(axis=1)
    for number, chance in enumerate(probabilities.T):
        if targets.ndim == 1:
            yield targets == number, best == number, chance
        else:
            is_known = targets[:, number] != UNREPORTED
            yield targets[is_known, number] == 1, chance[is_known] > 0.5, chance[is_known]


def _outcomes(truth: np.ndarray, named: np.ndarray) -> list[int]:
    return np.bincount(2 * ~truth + ~named, minlength=4).tolist()


def _against_the_rest(targets: np.ndarray, probabilities: np.ndarray) -> Iterator[dict[str, Any]]:
    for truth, named, chance in _questions(targets, probabilities):
        found, missed, false_alarms, rejected = _outcomes(truth, named)
        recall = _share(found, missed)
        yield {
            "samples": found + missed,
            "auroc": auroc(truth, chance),
            "balanced_accuracy": (recall + _share(rejected, false_alarms)) / 2,
            "precision": _share(found, false_alarms),
            "recall": recall,
            "f1": _share(2 * found, missed + false_alarms),
        }


def _share(part: int, rest: int) -> float:
    return part / (part + rest) if part + rest else np.nan
