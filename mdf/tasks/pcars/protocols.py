"""The recommendation task's protocols, and scoring a model under them."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.study.study import Study
from mdf.tasks.intervals import independent_units, pooled
from mdf.tasks.metrics import auroc, mean_ranks, ranking_metrics
from mdf.tasks.pcars.data import EVENTS, Options, read_rows, table_of
from mdf.tasks.pcars.recommender import Recommender, Scores, Uses
from mdf.tasks.pcars.samples import Classifier, lists_once, with_negatives
from mdf.tasks.pcars.tally import Tally
from mdf.tasks.pcars.vocabulary import Vocabulary
from mdf.tasks.splits import Split, future_split, random_splits
from mdf.tasks.task import Evaluation, Experiment

LEAKS = {
    "future": "Each participant's last third of active days is tested. A model is fitted on everyone's "
    "training days, whatever their dates.",
    "holdout": "Leak: a random fifth of the uses is tested, so models train on the same and later days.",
    "paper": "Leak: a random fifth of the samples is tested, and a repeated use lies on both sides. "
    "Negatives are mostly apps that the participant never opens, so AUROC says little about ranking.",
}
RANKED = "Every app in the study is ranked for each test use, and ties count at their mean rank."
DISTINCT = (
    "Leak: only {:,} of {:,} rows are repeats, so a model could rule out the apps that the participant's "
    "training rows have in the very same context. None of mdf's models does."
)
VARIANTS = "For tree and network, auroc is the paper's CARS, and auroc_base its BASE, which has no context."


def prepare(study: Study, protocol: str | None, seed: int, options: Options) -> Experiment:
    timed = table_of(study, options.table) == EVENTS
    protocol = protocol or ("future" if timed else "holdout")
    if protocol == "future" and not timed:
        raise MdfError("The protocol `future` needs times, and these samples have none. Use `holdout`.")
    rows, notes = read_rows(study, options, paper=protocol == "paper")
    if not timed:
        rows = rows.with_columns(_asked=False)
        notes.append("With no times, `recent` is the same as `frequent`.")
    vocabulary = Vocabulary.of(rows)
    rows, uses = vocabulary.encode(rows if timed or protocol == "paper" else rows.filter("used"))
    notes.append(f"Context: {', '.join(vocabulary.columns) or 'none'}.")
    if not timed and protocol == "holdout":
        counts = Tally.of(uses).count
        notes += [DISTINCT.format(len(uses) - len(counts), len(uses))] if lists_once(counts) else []
    if protocol == "future":
        day = study.clock().local(rows).dt.date()
    else:  # for intervals only
        day = rows["_local"].dt.date() if timed else pl.int_range(rows.height, eager=True) % 5
    rows = rows.with_columns(_day=day)
    shown = ["participant", *(["time"] if timed else vocabulary.columns), "app"]
    if protocol == "paper":
        trial = _telling(rows, uses, vocabulary, shown, seed, options)
    elif protocol == "future":
        split = future_split(rows.select("participant", day="_day"))
        trial = _ranking(protocol, rows, uses, split, shown, seed, options)
    else:
        trial = _ranking(protocol, rows, uses, random_splits(len(uses), 1, seed)[0], shown, seed, options)
    sizes = {"participants": len(vocabulary.participants), "apps": uses.app_count} | trial.sizes
    return replace(trial, sizes=sizes, notes=[LEAKS[protocol], *trial.notes, *notes])


def fitted(kind: Any, train: Uses, seed: int, options: Options) -> Recommender:
    return kind.fit(train, seed, options.search) if issubclass(kind, Classifier) else kind.fit(train, seed)


def ranks_of_used(
    model: Recommender, uses: Uses, test: np.ndarray, apps: np.ndarray | None = None
) -> np.ndarray:
    """For each of the `test` rows, where the model ranks the app that was used, or `apps`, among all apps."""
    ranks, wanted = [], uses.app[test] if apps is None else apps
    for history, asked in uses.by_participant(test):
        for block in model.scores(history, asked):
            chosen = _scores_of(wanted[: block.uses], block)
            ranks.append(mean_ranks(block.values, chosen, uses.app_count - len(block.apps)))
            wanted = wanted[block.uses :]
    return np.concatenate(ranks)


def _ranking(
    protocol: str, rows: pl.DataFrame, uses: Uses, split: Split, shown: list[str], seed: int, options: Options
) -> Experiment:
    tested = rows[split.test]
    over, units = _units(tested, uses.timed)
    posed, asked = (uses, split.test) if uses.timed else _posed(uses, split)

    def evaluate(kind: Any) -> Evaluation:
        model = fitted(kind, uses[split.train], seed, options)
        ranks = ranks_of_used(model, posed, asked)
        estimate = pooled(lambda kept: ranking_metrics(ranks[kept]), units)
        return Evaluation(estimate, tested.select(shown).with_columns(rank=ranks), _details(model))

    sizes = {"training_uses": len(split.train), "test_uses": len(split.test)}
    return Experiment(protocol, evaluate, over, sizes, [RANKED])


def _telling(
    rows: pl.DataFrame, uses: Uses, vocabulary: Vocabulary, shown: list[str], seed: int, options: Options
) -> Experiment:
    """Section 5.3 of the paper. A model that ranks scores a sample by the rank of its app."""
    if "used" in rows.columns and not rows["used"].all():
        origin, samples, is_use = np.arange(len(uses)), uses, rows["used"].to_numpy()
    else:
        origin, samples, is_use = with_negatives(uses, seed)
    if is_use.all():
        raise MdfError("Every app was used in every context, so no negative can be drawn. Use `holdout`.")
    [split] = random_splits(len(samples), 1, seed)
    learnt = split.train[is_use[split.train]]
    if not len(learnt):
        raise MdfError("No use is left to train on. Add data to the study.")
    truth, apps = is_use[split.test], samples.app[split.test]
    tested = rows[origin[split.test]].with_columns(app=pl.Series(vocabulary.apps)[apps], used=truth)
    over, units = _units(tested, uses.timed)
    posed, asked = (uses, origin[split.test]) if uses.timed else _posed(samples, Split(learnt, split.test))

    def evaluate(kind: Any) -> Evaluation:
        scores = {}
        if issubclass(kind, Classifier):
            for name, seen in (("auroc_base", samples.without_context()), ("auroc", samples)):
                model = kind.fit_samples(seen[split.train], is_use[split.train], seed, options.search)
                scores[name] = model.chances(model.fields(seen[split.test])).astype(float)
        else:
            model = kind.fit(samples[learnt], seed)
            scores["auroc"] = -ranks_of_used(model, posed, asked, apps)
        estimate = pooled(
            lambda kept: {n: auroc(truth[kept], scores[n][kept]) for n in sorted(scores)}, units
        )
        found = {"score": scores["auroc"], "score_base": scores.get("auroc_base", pl.lit(None, pl.Float64))}
        return Evaluation(estimate, tested.select(*shown, "used").with_columns(**found), _details(model))

    sizes = {"training_samples": len(split.train), "test_samples": len(split.test)}
    return Experiment("paper", evaluate, over, sizes, [VARIANTS])


def _posed(samples: Uses, split: Split) -> tuple[Uses, np.ndarray]:
    """Rows with no times, the test rows put after the training rows, and where those now lie."""
    rows = np.concatenate(split)
    order = np.argsort(samples.participant[rows], kind="stable")
    is_asked = order >= len(split.train)
    return replace(samples[rows[order]], time=is_asked.astype(np.int64)), np.flatnonzero(is_asked)


def _units(tested: pl.DataFrame, timed: bool) -> tuple[str, np.ndarray]:
    over, units = independent_units(tested.select("participant", day="_day"))
    return ("folds" if over == "days" and not timed else over), units


def _details(model: Any) -> dict[str, Any]:
    return {"settings": asdict(model.settings)} if isinstance(model, Classifier) else {}


def _scores_of(used: np.ndarray, block: Scores) -> np.ndarray:
    if not len(block.apps):
        return np.zeros(len(used))
    column = block.apps.searchsorted(used).clip(max=len(block.apps) - 1)
    values = np.broadcast_to(block.values, (len(used), len(block.apps)))
    return np.where(block.apps[column] == used, values[np.arange(len(used)), column], 0)
