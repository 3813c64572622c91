"""The recommendation task's protocols, and scoring a model under them."""

import numpy as np
import polars as pl

from mdf.errors import MdfError
from mdf.study.study import Study
from mdf.tasks.intervals import independent_units, pooled
from mdf.tasks.metrics import mean_ranks, ranking_metrics
from mdf.tasks.pcars.recommender import Fit, Recommender, Scores, Uses
from mdf.tasks.splits import codes, future_split, random_splits
from mdf.tasks.task import Evaluation, NoOptions, Trial

LEAKS = {
    "future": "Each participant's last third of active days is tested. A model is fitted on everyone's "
    "training days, whatever their dates.",
    "holdout": "Leak: a random fifth of the uses is tested, so models train on the same and later days.",
}


def prepare(study: Study, protocol: str | None, seed: int, options: NoOptions) -> Trial:
    protocol = protocol or "future"
    events = study.table("app_events").select("participant", "time", "app").collect()
    if events.is_empty():
        raise MdfError(
            f"{study.path} has no app uses, which the pcars task needs. Ingest uploads with running-apps "
            "logs, or load a table with `mdf import app_events`."
        )
    events = events.sort(pl.all())
    if protocol == "future":
        events = events.with_columns(day=study.clock().local(events).dt.date())
        split = future_split(events)
    else:
        events = events.with_columns(day=pl.col("time").dt.date())  # for intervals only, so UTC will do
        [split] = random_splits(events.height, 1, seed)

    times = events["time"].dt.epoch("ms").to_numpy()
    uses = Uses(codes(events["participant"]), times, codes(events["app"]), events["app"].n_unique())
    tested = events[split.test]
    over, units = independent_units(tested)

    def evaluate(fit: Fit) -> Evaluation:
        ranks = ranks_of_used(fit(uses[split.train], seed), uses, split.test)
        estimate = pooled(lambda rows: ranking_metrics(ranks[rows]), units)
        return Evaluation(estimate, tested.drop("day").with_columns(rank=ranks))

    sizes = {
        "participants": events["participant"].n_unique(),
        "apps": uses.app_count,
        "training_uses": len(split.train),
        "test_uses": len(split.test),
    }
    ranked = "Every app in the study is ranked for each test use, and ties count at their mean rank."
    return Trial(protocol, evaluate, over, sizes, [LEAKS[protocol], ranked])


def ranks_of_used(model: Recommender, uses: Uses, test: np.ndarray) -> np.ndarray:
    """For each of the `test` rows, where the model ranks the app that was used, among all apps."""
    ranks = []
    for rows in np.split(test, np.flatnonzero(np.diff(uses.participant[test])) + 1):
        own = uses.rows_of(uses.participant[rows[0]])
        used = uses.app[rows]
        for block in model.scores(uses[own], rows - own.start):
            chosen = _scores_of(used[: block.uses], block)
            ranks.append(mean_ranks(block.values, chosen, uses.app_count - len(block.apps)))
            used = used[block.uses :]
    return np.concatenate(ranks)


def _scores_of(used: np.ndarray, block: Scores) -> np.ndarray:
    if not len(block.apps):
        return np.zeros(len(used))
    column = block.apps.searchsorted(used).clip(max=len(block.apps) - 1)
    values = np.broadcast_to(block.values, (len(used), len(block.apps)))
    return np.where(block.apps[column] == used, values[np.arange(len(used)), column], 0)
