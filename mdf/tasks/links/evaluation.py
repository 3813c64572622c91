"""Running a link model on the splits of a protocol, and scoring its answers or those in a file."""

from dataclasses import asdict, dataclass, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.tasks.intervals import averaged
from mdf.tasks.links.data.graph import StudyLinks
from mdf.tasks.links.data.pairs import NO_PAIRS
from mdf.tasks.links.data.types import Queries
from mdf.tasks.links.splits import LinkSplit, with_seed
from mdf.tasks.metrics import Metrics, auroc, average_precision
from mdf.tasks.splits import fingerprint_of
from mdf.tasks.submissions import Submission
from mdf.tasks.task import Evaluation, ModelFactory


@dataclass(frozen=True, eq=False)
class OutsideModels:
    """Makes a user's models, and marks them as ones that get detached copies of what may be known."""

    make: ModelFactory

    def __call__(self) -> Any:
        return self.make()


@dataclass(frozen=True, eq=False)
class LinkEvaluator:
    """The splits of one protocol. `evaluate` runs a model on them, and `score` judges anyone's answers."""

    protocol: str
    links: StudyLinks
    splits: list[LinkSplit]
    names: pl.Series  # each split's `day`, or its number as `split`
    refits: list[bool]  # whether a split gets a new model, or keeps that of the split before

    def evaluate(self, make_model: ModelFactory, seed: int) -> Evaluation:
        is_outside = isinstance(make_model, OutsideModels)
        answers, models = [], []
        for split, refit in zip(self.splits, self.refits, strict=True):
            if refit:
                model, training = make_model(), split.detached_training() if is_outside else split.training
                fitted = model.fit(with_seed(training, seed))
                models.append(model if fitted is None else fitted)
            queries = split.detached_queries() if is_outside else split.test().queries()
            scores = _checked_scores(models[-1], queries)
            answers.append(_compact(scores) if is_outside else scores.astype(np.float32))
        return self.score(np.concatenate(answers), _details(models))

    def score_submission(self, submission: Submission) -> Evaluation:
        keys = self.test_rows.select(self.names.name, pl.col("participant", "other").cast(pl.String))
        scores = submission.one_for_each(keys, {"score": pl.Float64})["score"].to_numpy()
        if not np.isfinite(scores).all():
            raise MdfError(f"{submission} has a score that is NaN or infinite. Give every pair a number.")
        return self.score(_compact(scores), {})

    def score(self, scores: np.ndarray, details: dict[str, Any]) -> Evaluation:
        """Judge a score for each of `test_rows`."""
        predictions, by_split, first = self.test_rows.with_columns(score=scores), [], 0
        for count in predictions[self.names.name].rle().struct.field("len"):
            rows = predictions.slice(first, count)
            first += count
            metrics = _metrics("", rows)
            if "met_before" in rows:
                metrics |= _metrics("new_", rows.select("linked", "score").filter(~rows["met_before"]))
            by_split.append(metrics)
        return Evaluation(averaged(by_split), predictions, details)

    @cached_property
    def test_rows(self) -> pl.DataFrame:
        """The test pairs of each split in turn. All models share them, as there can be millions."""
        return pl.concat(map(self.test_rows_of, range(len(self.splits))), rechunk=True)

    def test_rows_of(self, number: int) -> pl.DataFrame:
        """One split's test pairs, with their answers."""
        test = self.splits[number].test()
        rows = self.links.named(test.pairs)
        rows = rows.select(pl.lit(self.names[number]).alias(self.names.name), pl.all())
        if self.protocol == "next-day":
            rows = rows.with_columns(met_before=np.isin(test.pairs, test.queries().graph.edges))
        return rows.with_columns(linked=test.linked)

    def fingerprint(self) -> str:
        links = self.links
        drawn = [] if self.protocol == "next-day" else [split.test().pairs for split in self.splits]
        return fingerprint_of(
            f"links {self.protocol} {len(links.people)}",
            *(*links.amounts, *links.ticks),
            NO_PAIRS if links.listed_non_edges is None else links.listed_non_edges,
            *links.study_layers.summaries(),
            self.names,
            *drawn,
        )


def _checked_scores(model: Any, queries: Queries) -> np.ndarray:
    count, answer = len(queries), model.predict(queries)
    try:
        scores = np.asarray(answer)
    except (TypeError, ValueError):  # such as lists of unequal lengths
        scores = np.asarray(None)
    if scores.dtype.kind not in "biuf":
        fault = f"a {type(answer).__name__} that is no array of numbers"
    elif scores.shape != (count,):
        fault = f"an array of shape {scores.shape}"
    elif not np.isfinite(scores).all():
        fault = f"NaN or infinity for {np.count_nonzero(~np.isfinite(scores)):,} of them"
    else:
        return scores
    raise MdfError(
        f"A links model gives one score for each of the {count:,} pairs, and "
        f"{type(model).__name__} gave {fault}."
    )


def _compact(scores: np.ndarray) -> np.ndarray:
    """A copy in 32 bits, as mdf's own scores are, unless that would tie scores that differ."""
    with np.errstate(over="ignore"):
        short = scores.astype(np.float32)
    if np.array_equal(short, scores):
        return short
    keeps_order = np.isfinite(short).all() and len(np.unique(short)) == len(np.unique(scores))
    return short if keeps_order else scores.astype(np.float64)


def _metrics(prefix: str, rows: pl.DataFrame) -> Metrics:
    linked, scores = rows["linked"].to_numpy(), rows["score"].to_numpy()
    return {
        f"{prefix}auroc": auroc(linked, scores),
        f"{prefix}average_precision": average_precision(linked, scores),
    }


def _details(models: list[Any]) -> dict[str, Any]:
    """What models with the optional attributes `settings` (a dataclass) and `importances` (a dict) report."""
    details: dict[str, Any] = {}
    settings = [asdict(model.settings) for model in models if is_dataclass(getattr(model, "settings", None))]
    if any(settings):
        details["settings"] = settings
    importances = [getattr(model, "importances", {}) for model in models]
    means = {name: sum(each.get(name, 0) for each in importances) / len(models) for name in importances[-1]}
    if means:
        details["importances"] = dict(sorted(means.items(), key=lambda entry: -entry[1]))
    return details
