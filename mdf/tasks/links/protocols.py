"""The protocols of `mdf bench links`: which days or edges are tested."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError
from mdf.models.estimator import Estimator
from mdf.study.study import Study
from mdf.tasks.links.data.graph import MOST_PEOPLE, ObservedGraph, StudyLinks
from mdf.tasks.links.data.pairs import pair_count
from mdf.tasks.links.data.sources import read_links
from mdf.tasks.links.evaluation import LinkEvaluator, OutsideModels
from mdf.tasks.links.options import BenchOptions
from mdf.tasks.links.splits import HIDDEN_SHARE, RollingSplit, holdout_split, paper_split
from mdf.tasks.task import Experiment, ModelFactory, SplitFrames

# Each protocol, with the note that says what its scores mean.
PROTOCOLS = {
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
    """Read the study's links, and fix the splits on which every model is scored."""
    links, notes = read_links(study, options)
    evaluator, graph = _evaluator(links, protocol, seed, options), links.graph
    is_forecast = evaluator.protocol == "next-day"
    notes = [PROTOCOLS[evaluator.protocol], *notes, *links.study_layers.notes(is_forecast)]
    sizes = {"participants": graph.size, "edges": len(graph.edges)}
    if is_forecast:
        sizes |= {
            "days": len(graph.days),
            "test_days": len(evaluator.splits),
            "pairs": pair_count(graph.size),
        }
    else:
        sizes["hidden_edges"] = int(evaluator.splits[0].test().linked.sum())
        if sizes["hidden_edges"] < round(HIDDEN_SHARE * len(graph.edges)):
            notes.append("Under a fifth of the edges are hidden, since hiding more would split the graph.")
        if graph.size > MOST_PEOPLE:
            notes.append(f"With over {MOST_PEOPLE:,} participants, lightgbm has no path or time features.")
    return Experiment(
        evaluator.protocol,
        evaluator.evaluate,
        "days" if is_forecast else "seeds",
        sizes,
        notes,
        score=evaluator.score_submission,
        splits=partial(_frames, evaluator),
        fingerprint=evaluator.fingerprint(),
        in_time_order=OutsideModels,
        from_estimator=_from_estimator,
    )


def held_out(study: Study, seed: int) -> tuple[str, pl.DataFrame]:
    """The default protocol, and its test days or, with too few days, its hidden edges and non-edges."""
    options = BenchOptions()
    evaluator = _evaluator(read_links(study, options)[0], None, seed, options)
    if evaluator.protocol == "next-day":
        return evaluator.protocol, evaluator.names.to_frame("test_day")
    return evaluator.protocol, evaluator.test_rows


def _frames(evaluator: LinkEvaluator) -> Iterator[SplitFrames]:
    from mdf.tasks.links.frames import split_frames  # here, since its features import numba

    return split_frames(evaluator)


def _from_estimator(estimator: Estimator) -> ModelFactory:
    from mdf.tasks.links.models.estimator import LinkEstimator  # likewise

    factory: Any = partial(LinkEstimator, estimator)
    return factory


def _evaluator(links: StudyLinks, protocol: str | None, seed: int, options: BenchOptions) -> LinkEvaluator:
    protocol = protocol or ("next-day" if len(links.graph.days) >= LEAST_DAYS else "holdout")
    if protocol == "next-day":
        days, rolling = _test_days(links.graph, options.test_days), RollingSplit(links, seed, options)
        dates = pl.Series("day", days, pl.Int32).cast(pl.Date)
        return LinkEvaluator(
            protocol, links, list(map(rolling.split, days)), dates, _refits(links.graph, days)
        )
    make_split = holdout_split if protocol == "holdout" else paper_split
    splits = [make_split(links, (seed, number), options) for number in range(options.splits)]
    return LinkEvaluator(
        protocol, links, splits, pl.Series("split", range(len(splits))), [True] * len(splits)
    )


def _test_days(graph: ObservedGraph, asked: int) -> list[int]:
    day_count = len(graph.days)
    if day_count < LEAST_DAYS:
        found = f"the study has {day_count}" if graph.is_dated else "these links have no times"
        raise MdfError(
            f"The protocol `next-day` needs {LEAST_DAYS} days with contacts, and {found}. Use `holdout`."
        )
    if graph.size > MOST_PEOPLE:
        raise MdfError(
            f"The protocol `next-day` scores all pairs of up to {MOST_PEOPLE:,} participants, and the study "
            f"has {graph.size:,}. Use `holdout`."
        )
    count = asked or round(TEST_SHARE * day_count)
    most = min(day_count - LEAST_DAYS + 1, MOST_PAIR_DAYS // pair_count(graph.size))
    if count > most:
        raise MdfError(
            f"Cannot test {count:,} of {day_count:,} days: two must be left to learn from, and at most "
            f"{MOST_PAIR_DAYS:,} pairs are scored over all days. "
            f"Give {spelt('--option', 'the option')} test_days={most} or fewer."
        )
    return graph.days[-count:].tolist()


def _refits(graph: ObservedGraph, test_days: list[int]) -> list[bool]:
    """For each test day, whether its history has grown enough since the last fit to deserve a new one."""
    refits, fitted_on = [], 0
    for earlier_days in np.searchsorted(graph.days, test_days).tolist():
        refits.append(earlier_days >= REFIT_GROWTH * fitted_on)
        if refits[-1]:
            fitted_on = earlier_days
    return refits
