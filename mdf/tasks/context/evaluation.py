"""Running a context model on the splits of a protocol and scoring it, whole or sensor by sensor."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.progress import track
from mdf.models.numerics import reproducible_algebra
from mdf.study.study import Study
from mdf.tasks.context import metrics, protocols
from mdf.tasks.context.data.inputs import KEYS
from mdf.tasks.context.data.samples import LabelledSamples, labelled_samples
from mdf.tasks.context.models.base import Majority
from mdf.tasks.context.options import BenchOptions
from mdf.tasks.context.pipeline import ContextPipeline, columns_for
from mdf.tasks.intervals import Estimate, Score, averaged, independent_units, pooled
from mdf.tasks.splits import Split
from mdf.tasks.task import Evaluation, Experiment, ModelFactory


def prepare(study: Study, protocol: str | None, seed: int, options: BenchOptions) -> Experiment:
    """Gather the study's samples, and fix the splits on which every model is scored."""
    samples = labelled_samples(study, options, leaky=protocol == "paper")
    protocol = protocol or protocols.least_leaky(samples.keys)
    samples = protocols.arranged(study, samples, protocol)
    splits, split_notes = protocols.make_splits(study, samples, protocol, options.splits, seed)
    tested = protocols.tested_keys(samples, splits)
    if protocol in ("participants", "future"):
        intervals_over, units = independent_units(tested)
    else:
        intervals_over, units = ("seeds" if protocol == "paper" else "folds"), tested["split"].to_numpy()
    evaluator = ContextEvaluator(samples, protocol, splits, tested, units, seed, options)
    sizes = {
        "samples": samples.keys.height,
        "features": len(samples.layout.features),
        "labels" if samples.is_multilabel else "classes": len(samples.classes),
    }
    notes = [protocols.PROTOCOLS[protocol], *split_notes, *samples.notes]
    return Experiment(protocol, evaluator.evaluate, intervals_over, sizes, notes)


@dataclass(frozen=True, eq=False)
class ContextEvaluator:
    """The splits of one protocol. `predict` runs a model on them, and `score` judges anyone's answers."""

    samples: LabelledSamples
    protocol: str
    splits: list[Split]
    tested: pl.DataFrame  # the keys of each split's test rows in turn
    units: np.ndarray  # for each of those rows, the independent unit over which intervals are taken
    seed: int
    options: BenchOptions

    def evaluate(self, make_model: ModelFactory) -> Evaluation:
        unfitted = make_model()
        columns = columns_for(unfitted, self.samples.layout)
        probabilities = self.predict(make_model, columns)
        evaluation = self.score(probabilities)
        if self.options.ablation and not isinstance(unfitted, Majority):
            evaluation.details["ablation"] = self._ablation(make_model, columns, probabilities)
        return evaluation

    def predict(self, make_model: ModelFactory, columns: np.ndarray) -> np.ndarray:
        """The probabilities for the rows of `tested`, from a model per split that sees these `columns`."""
        cores = pl.thread_pool_size()
        workers = min(cores, len(self.splits)) if getattr(make_model(), "is_thread_safe", False) else 1

        def predict_split(split: Split) -> np.ndarray:
            pipeline = ContextPipeline.fit(
                make_model,
                self.samples,
                split.train,
                columns,
                protocol=self.protocol,
                seed=self.seed,
                options=self.options,
                threads=cores // workers,
            )
            # The samples are in order of label or of time, and a model must learn nothing from that.
            order = np.random.default_rng(self.seed).permutation(len(split.test))
            return pipeline.predict(self.samples.matrix[split.test[order]])[np.argsort(order)]

        with reproducible_algebra(), ThreadPoolExecutor(workers) as pool:
            map_over = pool.map if workers > 1 else map
            return np.vstack(list(map_over(predict_split, self.splits)))

    def score(self, probabilities: np.ndarray) -> Evaluation:
        truth, classes = self.truth, self.samples.classes
        details = {
            "per_class": metrics.per_class(truth, probabilities, classes),
            "confusion": metrics.confusion(truth, probabilities, classes),
        }
        predictions = self.tested.select(
            "split",
            *(name for name in KEYS if name in self.tested),
            *metrics.truth_columns(truth, classes),
            *metrics.prediction_columns(probabilities, classes, self.samples.is_multilabel),
        )
        estimate = self._estimate(lambda rows: metrics.scores(truth[rows], probabilities[rows]))
        return Evaluation(estimate, predictions.sort("split", "row"), details)

    @cached_property
    def truth(self) -> np.ndarray:
        """The targets of the rows of `tested`."""
        return self.samples.targets[np.concatenate([split.test for split in self.splits])]

    def _ablation(
        self, make_model: ModelFactory, columns: np.ndarray, with_all: np.ndarray
    ) -> list[dict[str, Any]]:
        """Balanced accuracy with each sensor `alone` and `without` it, and the `loss` with its interval."""
        sensors = self.samples.layout.column_sensors[columns]

        def accuracy(probabilities: np.ndarray, rows: np.ndarray) -> float:
            return metrics.scores(self.truth[rows], probabilities[rows])["balanced_accuracy"]

        def ablate(sensor: str) -> dict[str, Any]:
            alone = self.predict(make_model, columns[sensors == sensor])
            others = columns[sensors != sensor]
            without = self.predict(make_model, others) if len(others) else self.predict(Majority, columns)

            def score(rows: np.ndarray) -> dict[str, float]:
                remaining = accuracy(without, rows)
                loss = accuracy(with_all, rows) - remaining
                return {"alone": accuracy(alone, rows), "without": remaining, "loss": loss}

            estimate = self._estimate(score, lowest=-1)
            low, high = estimate.intervals.get("loss", (np.nan, np.nan))
            return {"sensor": sensor, **estimate.metrics, "loss_low": low, "loss_high": high}

        results = map(ablate, track(sorted(set(sensors.tolist())), "Leaving out sensors"))
        return sorted(results, key=lambda result: -result["loss"])

    def _estimate(self, score: Score, lowest: float = 0) -> Estimate:
        if self.protocol == "paper":  # its splits overlap, and so cannot be pooled
            return averaged([score(self.units == number) for number in range(len(self.splits))], lowest)
        return pooled(score, self.units, lowest)
