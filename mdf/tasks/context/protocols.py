"""The context task's protocols, and scoring a model under them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from mdf.errors import MdfError
from mdf.study.study import Study
from mdf.tasks.context.classifier import Fit, Majority
from mdf.tasks.context.samples import KEYS, LABEL_SOURCES, TABLE, labelled_samples, matching
from mdf.tasks.intervals import averaged, independent_units, pooled
from mdf.tasks.metrics import Metrics, classification_metrics
from mdf.tasks.splits import Split, codes, future_split, participant_folds, random_splits, stratified_folds
from mdf.tasks.task import Evaluation, Trial

LEAKS = {
    "participants": "No participant is on both sides of a split: these are scores for a new person.",
    "future": "These are scores for later days of the same people, not for a new person. A model is fitted "
    "on everyone's training days, whatever their dates.",
    "distinct": "Leak: the same people, and near-repeats of their rows, are on both sides of a split. Expect "
    "lower scores on a new person or a new week.",
    "paper": "Leak: rows are split at random, so the same people, their neighbouring minutes and exact "
    "repeats are on both sides. Use these scores only to compare with the paper.",
}
NEEDS = {"participants": ("participant",), "future": ("participant", "time")}
MOST_SPLITS = 100


@dataclass(frozen=True)
class Options:
    splits: int = 5  # folds, or random splits under `paper`
    leave_out: tuple[str, ...] = ()  # features, by name or by a pattern such as weather_*
    keep_label_sources: bool = False

    def __post_init__(self) -> None:
        if not 2 <= self.splits <= MOST_SPLITS:
            raise MdfError(f"The option splits must be from 2 to {MOST_SPLITS}, not {self.splits}.")


def prepare(study: Study, protocol: str | None, seed: int, options: Options) -> Trial:
    samples, features = labelled_samples(study)
    protocol = protocol or _least_leaky(samples)
    if lacking := [name for name in NEEDS.get(protocol, ()) if name not in samples]:
        raise MdfError(
            f"The protocol {protocol!r} needs each sample's {' and '.join(lacking)}, which the table "
            f"{TABLE!r} of {study.path} lacks. Use the protocol {_least_leaky(samples)!r}."
        )
    features, notes = _visible(features, protocol, options)
    if protocol == "distinct":
        labelled = samples.height
        samples = samples.unique([*features, "label"], keep="first", maintain_order=True)
        notes.append(f"Repeated rows dropped: {labelled - samples.height:,}.")

    if protocol == "future":
        samples = samples.with_columns(day=study.clock().local(samples).dt.date())
        splits = [future_split(samples)]
    elif protocol == "participants":
        splits = participant_folds(samples["participant"], options.splits, seed)
    else:
        # Sorted, so that the order in which the rows were loaded does not move them between splits.
        samples = samples.sort("label", *features, "row")
        if protocol == "paper":
            splits = random_splits(samples.height, options.splits, seed)
        else:
            splits = stratified_folds(codes(samples["label"]), options.splits, seed)

    tested = pl.concat(
        samples.select(pl.exclude(features))[split.test].with_columns(split=number)
        for number, split in enumerate(splits)
    )
    over, units = ("seeds" if protocol == "paper" else "folds"), tested["split"].to_numpy()
    if protocol in NEEDS:
        over, units = independent_units(tested)
    classes = samples["label"].unique().sort()
    matrix = samples.select(features).to_numpy(order="c")
    problem = _Problem(matrix, codes(samples["label"]), classes, splits, tested, units, protocol != "paper")
    sizes = {"samples": samples.height, "features": len(features), "classes": classes.len()}
    return Trial(protocol, partial(problem.evaluate, seed=seed), over, sizes, [LEAKS[protocol], *notes])


def _least_leaky(samples: pl.DataFrame) -> str:
    if "participant" not in samples:
        return "distinct"
    if samples["participant"].n_unique() > 1:
        return "participants"
    return "future" if "time" in samples else "distinct"


def _visible(features: list[str], protocol: str, options: Options) -> tuple[list[str], list[str]]:
    """The features that models see, and notes on the others."""
    unwanted = matching(features, options.leave_out, required=True)
    notes = [f"Features left out as asked: {len(unwanted)}."] if unwanted else []
    features = [name for name in features if name not in unwanted]
    if sources := matching(features, LABEL_SOURCES):
        patterns = ", ".join(pattern for pattern in LABEL_SOURCES if matching(features, [pattern]))
        described = f"features from which the labels were derived ({patterns})"
        if protocol == "paper" or options.keep_label_sources:
            notes.append(f"Leak: models see the {described}.")
        else:
            notes.append(f"Left out the {len(sources)} {described}.")
            features = [name for name in features if name not in sources]
    if not features:
        raise MdfError(" ".join([f"The table {TABLE!r} has no numeric feature left to learn from.", *notes]))
    return features, notes


@dataclass(frozen=True, eq=False)
class _Problem:
    features: np.ndarray
    labels: np.ndarray
    classes: pl.Series
    splits: list[Split]
    tested: pl.DataFrame  # the test rows of each split in turn
    units: np.ndarray  # of the rows in `tested`
    is_pooled: bool  # each sample is tested at most once

    def evaluate(self, fit: Fit, seed: int) -> Evaluation:
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            probabilities = np.vstack(list(pool.map(partial(self._predict, fit, seed), self.splits)))
        actual = np.concatenate([self.labels[split.test] for split in self.splits])

        def score(rows: np.ndarray) -> Metrics:
            return classification_metrics(actual[rows], probabilities[rows])

        if self.is_pooled:
            estimate = pooled(score, self.units)
        else:
            estimate = averaged([score(self.units == number) for number in range(len(self.splits))])
        predictions = self.tested.select(
            "split",
            *(name for name in KEYS if name in self.tested),
            "label",
            self.classes.gather(probabilities.argmax(axis=1)).alias("predicted"),
            *(pl.Series(f"p_{name}", p) for name, p in zip(self.classes, probabilities.T, strict=True)),
        )
        return Evaluation(estimate, predictions.sort("split", "row"))

    def _predict(self, fit: Fit, seed: int, split: Split) -> np.ndarray:
        seen, labels = np.unique(self.labels[split.train], return_inverse=True)
        model = (fit if len(seen) > 1 else Majority)(self.features[split.train], labels, seed)
        probabilities = np.zeros((len(split.test), self.classes.len()))
        probabilities[:, seen] = model.predict_proba(self.features[split.test])
        return probabilities
