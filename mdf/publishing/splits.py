"""The frozen benchmark splits of a release, for those who do not use mdf."""

from collections.abc import Callable
from contextlib import suppress

import polars as pl

from mdf.errors import MdfError
from mdf.features.app_categories import task_events
from mdf.study.study import Study
from mdf.tasks.bench import bench
from mdf.tasks.context.options import FOLDS
from mdf.tasks.splits import future_split, participant_folds

SEED = 0


def write_splits(release: Study) -> None:
    """Write `splits/<task>_<protocol>.csv` for each task that the data allow, as `mdf bench` splits them."""
    for task, split in SPLITS.items():
        with suppress(MdfError):  # the release lacks this task's data
            protocol, rows = split(release)
            (release.path / "splits").mkdir(exist_ok=True)
            rows.write_csv(release.path / "splits" / f"{task}_{protocol}.csv")


def _tested(task: str, model: str, release: Study) -> tuple[str, pl.DataFrame]:
    result = bench(task, release, models=[model], seed=SEED)
    return result.protocol, result.predictions


def _links(release: Study) -> tuple[str, pl.DataFrame]:
    protocol, rows = _tested("links", "pa", release)
    return protocol, rows.select(test_day="day").unique().sort("test_day") if "day" in rows else rows.drop(
        "model", "score"
    )


def _context(release: Study) -> tuple[str, pl.DataFrame]:
    if "context_samples" in release.tables:
        protocol, rows = _tested("context", "majority", release)
        return protocol, rows.select(pl.col(r"^(participant|row|split|fold)$")).unique(maintain_order=True)
    # The same folds as the task's, without building its table of minutes.
    people = pl.Series("participant", list(release.manifest.rows_by_owner("labels")), pl.String)
    folds = enumerate(participant_folds(people, FOLDS, SEED))
    return "participants", pl.concat(people[fold.test].to_frame().with_columns(split=n) for n, fold in folds)


def _test_days(release: Study) -> pl.DataFrame:
    minutes = task_events(release).select("participant", pl.col("time").dt.truncate("15m")).unique().collect()
    days = minutes.select("participant", day=release.clock().local(minutes).dt.date()).unique()
    return (
        days[future_split(days).test]
        .group_by("participant")
        .agg(first_test_day=pl.min("day"))
        .sort("participant")
    )


SPLITS: dict[str, Callable[[Study], tuple[str, pl.DataFrame]]] = {
    "links": _links,
    "context": _context,
    "pcars": lambda release: ("future", _test_days(release)),
    "apps": lambda release: ("slots", _test_days(release)),
}
