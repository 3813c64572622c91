"""The link task's protocols, and scoring a model under them."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.study.study import Study
from mdf.tasks.intervals import averaged
from mdf.tasks.links.folds import HIDDEN_SHARE, Diary, Fold, holdout, paper
from mdf.tasks.links.known import MOST_PEOPLE, Known
from mdf.tasks.links.model import LinkModel, chosen_settings
from mdf.tasks.links.options import BenchOptions
from mdf.tasks.links.pairs import pair_count
from mdf.tasks.links.sources import read_links
from mdf.tasks.metrics import Metrics, auroc, average_precision
from mdf.tasks.task import Evaluation, Experiment

LEAKS = {
    "next-day": "Every pair is scored for each test day from earlier days alone. The new_ scores cover the "
    "pairs that had never met.",
    "holdout": "Hidden edges are told from as many non-edges, and none of their own contacts is visible. "
    "The rest of the graph covers the same period, so these scores are no forecast.",
    "paper": "Leak: `network` is given each pair's contact frequency over the whole study, which is above 0 "
    "exactly for the edges. Use these scores only to compare with the paper.",
}
TEST_SHARE = 0.4
LEAST_DAYS = 3  # one to know, one to learn from and one to test
MOST_PAIR_DAYS = 30_000_000
REFIT_GROWTH = 1.25  # a model is fitted again once its history has grown by this factor


def prepare(study: Study, protocol: str | None, seed: int, options: BenchOptions) -> Experiment:
    whole, notes = read_links(study, options)
    if protocol is None:
        protocol = "next-day" if len(whole.days) >= LEAST_DAYS else "holdout"
    sizes = {"participants": whole.size, "edges": len(whole.edges)}
    notes += whole.layers.notes(is_forecast=protocol == "next-day")
    if protocol == "next-day":
        days = _test_days(whole, options.test_days)
        folds = list(map(Diary(whole, seed).fold, days))
        problem = _Problem(whole, folds, pl.Series("day", days, pl.Int32).cast(pl.Date), _refits(whole, days))
        sizes |= {"days": len(whole.days), "test_days": len(days), "pairs": pair_count(whole.size)}
    else:
        split = holdout if protocol == "holdout" else paper
        folds = [split(whole, (seed, number)) for number in range(options.splits)]
        problem = _Problem(whole, folds, pl.Series("split", range(len(folds))), [True] * len(folds))
        sizes["hidden_edges"] = hidden = int(folds[0].test().linked.sum())
        if hidden < round(HIDDEN_SHARE * len(whole.edges)):
            notes.append("Under a fifth of the edges are hidden, since hiding more would split the graph.")
        if whole.size > MOST_PEOPLE:
            notes.append(f"With over {MOST_PEOPLE:,} participants, lightgbm has no path or time features.")
    over = "days" if protocol == "next-day" else "seeds"
    return Experiment(
        protocol, partial(problem.evaluate, seed, options), over, sizes, [LEAKS[protocol], *notes]
    )


def _test_days(whole: Known, asked: int) -> list[int]:
    if len(whole.days) < LEAST_DAYS:
        found = f"the study has {len(whole.days)}" if whole.is_dated else "these links have no times"
        raise MdfError(
            f"The protocol `next-day` needs {LEAST_DAYS} days with contacts, and {found}. Use `holdout`."
        )
    if whole.size > MOST_PEOPLE:
        raise MdfError(
            f"The protocol `next-day` scores all pairs of up to {MOST_PEOPLE:,} participants, and the study "
            f"has {whole.size:,}. Use `holdout`."
        )
    count = asked or round(TEST_SHARE * len(whole.days))
    most = min(len(whole.days) - LEAST_DAYS + 1, MOST_PAIR_DAYS // pair_count(whole.size))
    if count > most:
        raise MdfError(
            f"Cannot test {count:,} of {len(whole.days):,} days: two must be left to learn from, and at most "
            f"{MOST_PAIR_DAYS:,} pairs are scored over all days. Give --option test_days={most} or fewer."
        )
    return whole.days[-count:].tolist()


def _refits(whole: Known, days: list[int]) -> list[bool]:
    refits, fitted_on = [], 0
    for history in np.searchsorted(whole.days, days).tolist():
        refits.append(history >= REFIT_GROWTH * fitted_on)
        fitted_on = history if refits[-1] else fitted_on
    return refits


@dataclass(frozen=True, eq=False)
class _Problem:
    whole: Known
    folds: list[Fold]
    names: pl.Series  # each fold's day or number
    refits: list[bool]

    def evaluate(self, seed: int, options: BenchOptions, kind: type[LinkModel]) -> Evaluation:
        scores, runs, models = [], [], []
        for fold, refit in zip(self.folds, self.refits, strict=True):
            if refit:
                model = kind(chosen_settings(kind, fold.course, seed, options), seed, options)
                model.fit(fold.course)
                models.append(model)
            test = fold.test()
            known = test.known()
            scores.append(model.score(known, test.pairs).astype(np.float32))
            runs.append(_metrics("", test.linked, scores[-1]))
            if known.coming is not None:
                is_new = ~np.isin(test.pairs, known.edges)
                runs[-1] |= _metrics("new_", test.linked[is_new], scores[-1][is_new])
        predictions = self._tested.with_columns(score=np.concatenate(scores))
        return Evaluation(averaged(runs), predictions, _details(models))

    @cached_property
    def _tested(self) -> pl.DataFrame:
        """Held once for all models, as there can be millions of rows."""
        pieces = []
        for name, fold in zip(self.names, self.folds, strict=True):
            test = fold.test()
            rows = self.whole.named(test.pairs).select(pl.lit(name).alias(self.names.name), pl.all())
            if self.names.name == "day":
                rows = rows.with_columns(met_before=np.isin(test.pairs, test.known().edges))
            pieces.append(rows.with_columns(linked=test.linked))
        return pl.concat(pieces, rechunk=True)


def _metrics(prefix: str, linked: np.ndarray, scores: np.ndarray) -> Metrics:
    return {
        f"{prefix}auroc": auroc(linked, scores),
        f"{prefix}average_precision": average_precision(linked, scores),
    }


def _details(models: list[LinkModel]) -> dict[str, Any]:
    """The settings of each fit, and the mean importances, largest first."""
    details: dict[str, Any] = {}
    if asdict(models[0].settings):
        details["settings"] = [asdict(model.settings) for model in models]
    shares = [model.importances() for model in models]
    means = {name: sum(each.get(name, 0) for each in shares) / len(shares) for name in shares[-1]}
    if means:
        details["importances"] = dict(sorted(means.items(), key=lambda entry: -entry[1]))
    return details
