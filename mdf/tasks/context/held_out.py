"""What the default protocol tests, as a table."""

import polars as pl

from mdf.features.context import SENSORS
from mdf.readers.mdf_context import TABLE
from mdf.study.study import Study
from mdf.tasks.context import protocols
from mdf.tasks.context.inputs import PLACE
from mdf.tasks.context.options import BenchOptions
from mdf.tasks.context.samples import labelled_samples


def held_out(study: Study, seed: int) -> tuple[str, pl.DataFrame]:
    """The split that tests each ready-made sample or each participant; for one person, their test days."""
    is_table = TABLE in study.tables
    # Which minutes are samples does not depend on their features, and those are most of the work.
    unread = [name for name, sensor in SENSORS.items() if sensor.table in study.tables]
    unread += [PLACE] * ("location" in study.tables)
    options = BenchOptions(leave_out=() if is_table else tuple(unread))
    samples = labelled_samples(study, options)
    protocol = protocols.least_leaky(samples.keys)
    samples = protocols.arranged(study, samples, protocol)
    splits, _ = protocols.split(study, samples, protocol, options.splits, seed)
    tested = pl.concat(samples.keys[split.test].with_columns(split=n) for n, split in enumerate(splits))
    if is_table:
        return protocol, tested.select(pl.col("^(participant|row|split)$")).sort("split", "row")
    if protocol == "future":
        return protocol, tested.group_by("participant").agg(first_test_day=pl.min("day"))
    return protocol, tested.select("participant", "split").unique().sort("split", "participant")
