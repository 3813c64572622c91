"""Scoring a context model under a protocol, whole or sensor by sensor."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.progress import track
from mdf.study.study import Study
from mdf.tasks.context import answers, protocols
from mdf.tasks.context.classifier import Classifier, Majority, fitting
from mdf.tasks.context.inputs import KEYS
from mdf.tasks.context.options import BenchOptions
from mdf.tasks.context.recogniser import Recogniser
from mdf.tasks.context.samples import Samples, labelled_samples
from mdf.tasks.intervals import Estimate, Score, averaged, independent_units, pooled
from mdf.tasks.splits import Split
from mdf.tasks.task import Evaluation, Experiment


def prepare(study: Study, protocol: str | None, seed: int, options: BenchOptions) -> Experiment:
    samples = labelled_samples(study, options, leaky=protocol == "paper")
    protocol = protocol or protocols.least_leaky(samples.keys)
    samples = protocols.arranged(study, samples, protocol)
    splits, notes = protocols.split(study, samples, protocol, options.splits, seed)
    tested = pl.concat(samples.keys[split.test].with_columns(split=n) for n, split in enumerate(splits))
    over, units = ("seeds" if protocol == "paper" else "folds"), tested["split"].to_numpy()
    if protocol in protocols.NEEDS:
        over, units = independent_units(tested)
    problem = _Problem(samples, protocol, splits, tested, units, seed, options)
    sizes = {
        "samples": samples.keys.height,
        "features": len(samples.inputs.features),
        "classes" if samples.targets.ndim == 1 else "labels": len(samples.classes),
    }
    return Experiment(
        protocol, problem.evaluate, over, sizes, [protocols.LEAKS[protocol], *notes, *samples.notes]
    )


@dataclass(frozen=True, eq=False)
class _Problem:
    samples: Samples
    protocol: str
    splits: list[Split]
    tested: pl.DataFrame  # the test rows of each split in turn
    units: np.ndarray  # of the rows in `tested`
    seed: int
    options: BenchOptions

    @property
    def truth(self) -> np.ndarray:
        return self.samples.targets[np.concatenate([split.test for split in self.splits])]

    def evaluate(self, kind: type[Classifier]) -> Evaluation:
        columns, classes = protocols.columns_for(kind, self.samples.inputs), self.samples.classes
        truth, probabilities = self.truth, self._probabilities(kind, columns)
        details = {
            "per_class": answers.per_class(truth, probabilities, classes),
            "confusion": answers.confusion(truth, probabilities, classes),
        }
        if self.options.ablation and kind is not Majority:
            details["ablation"] = self._ablation(kind, columns, probabilities)
        predictions = self.tested.select(
            "split",
            *(name for name in KEYS if name in self.tested),
            *answers.truth_columns(truth, classes),
            *answers.answer_columns(probabilities, classes, truth.ndim == 2),
        )
        estimate = self._estimate(lambda rows: answers.scores(truth[rows], probabilities[rows]))
        return Evaluation(estimate, predictions.sort("split", "row"), details)

    def _ablation(
        self, kind: type[Classifier], columns: np.ndarray, full: np.ndarray
    ) -> list[dict[str, Any]]:
        """Balanced accuracy with each sensor `alone` and `without` it, and the `loss` with its interval."""
        truth, sensors = self.truth, self.samples.inputs.column_sensors[columns]

        def accuracy(probabilities: np.ndarray, rows: np.ndarray) -> float:
            return answers.scores(truth[rows], probabilities[rows])["balanced_accuracy"]

        def ablated(sensor: str) -> dict[str, Any]:
            alone = self._probabilities(kind, columns[sensors == sensor])
            others = columns[sensors != sensor]
            without = (
                self._probabilities(kind, others) if len(others) else self._probabilities(Majority, columns)
            )

            def score(rows: np.ndarray) -> dict[str, float]:
                left = accuracy(without, rows)
                return {"alone": accuracy(alone, rows), "without": left, "loss": accuracy(full, rows) - left}

            estimate = self._estimate(score, lowest=-1)
            low, high = estimate.intervals.get("loss", (np.nan, np.nan))
            return {"sensor": sensor, **estimate.metrics, "loss_low": low, "loss_high": high}

        rows = map(ablated, track(sorted(set(sensors.tolist())), "Leaving out sensors"))
        return sorted(rows, key=lambda row: -row["loss"])

    def _estimate(self, score: Score, lowest: float = 0) -> Estimate:
        if self.protocol == "paper":  # whose splits overlap, and so cannot be pooled
            return averaged([score(self.units == number) for number in range(len(self.splits))], lowest)
        return pooled(score, self.units, lowest)

    def _probabilities(self, kind: type[Classifier], columns: np.ndarray) -> np.ndarray:
        cores = pl.thread_pool_size()
        workers = min(cores, len(self.splits)) if kind.is_thread_safe else 1

        def predict(split: Split) -> np.ndarray:
            examples = protocols.examples(
                self.samples, self.protocol, split.train, self.seed, self.options.search, cores // workers
            )
            model = Recogniser.fit(kind, examples, split.train, columns)
            return model.predict_proba(self.samples.matrix[split.test])

        with fitting(), ThreadPoolExecutor(workers) as pool:
            return np.vstack(list((pool.map if workers > 1 else map)(predict, self.splits)))
