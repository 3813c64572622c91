"""What the default protocol tests, as a table."""

import polars as pl

from mdf.study.study import Study
from mdf.tasks.links.folds import holdout
from mdf.tasks.links.options import BenchOptions
from mdf.tasks.links.protocols import prepare
from mdf.tasks.links.sources import read_links


def held_out(study: Study, seed: int) -> tuple[str, pl.DataFrame]:
    """The test days or, with too few days, each split's hidden edges and non-edges."""
    options = BenchOptions()
    trial, (whole, _) = prepare(study, None, seed, options), read_links(study, options)
    if days := trial.sizes.get("test_days"):
        return trial.protocol, pl.Series("test_day", whole.days[-days:], pl.Int32).cast(pl.Date).to_frame()
    tests = (holdout(whole, (seed, number)).test() for number in range(options.splits))
    return trial.protocol, pl.concat(
        whole.named(test.pairs).select(pl.lit(number).alias("split"), pl.all(), linked=test.linked)
        for number, test in enumerate(tests)
    )
