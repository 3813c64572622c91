"""What the default protocol tests, as a table."""

import polars as pl

from mdf._utils.units import DAY_MS
from mdf.deepapp.questions import SLOTS
from mdf.study.study import Study
from mdf.tasks.apps.options import Options
from mdf.tasks.apps.protocols import split


def held_out(study: Study, seed: int) -> tuple[str, pl.DataFrame]:
    """Each participant's first test day."""
    replayed = split(study, SLOTS, seed, Options(context=False))
    firsts = [
        (log.participant, int(asked.moments[0, 1] // DAY_MS))
        for log, asked in zip(replayed.logs, replayed.questions, strict=True)
        if len(asked)
    ]
    return SLOTS, pl.DataFrame(firsts, {"participant": pl.String, "first_test_day": pl.Date}, orient="row")
