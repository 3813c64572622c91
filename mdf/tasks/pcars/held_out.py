"""What the default protocol tests, as a table."""

import polars as pl

from mdf.study.study import Study
from mdf.tasks.pcars.baselines import Popular
from mdf.tasks.pcars.data import EVENTS, Options, table_of, uses_in
from mdf.tasks.pcars.protocols import prepare
from mdf.tasks.splits import future_split


def held_out(study: Study, seed: int) -> tuple[str, pl.DataFrame]:
    """Each participant's first test day or, with no times, the test samples."""
    if table_of(study, "") != EVENTS:
        trial = prepare(study, None, seed, Options())
        return trial.protocol, trial.evaluate(Popular).predictions.drop("rank")
    uses = uses_in(study)
    days = uses.select("participant", day=study.clock().local(uses).dt.date()).unique()
    tested = days[future_split(days).test]
    return "future", tested.group_by("participant").agg(first_test_day=pl.min("day")).sort("participant")
