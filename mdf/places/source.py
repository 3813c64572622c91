"""A study's fixes as tracks."""

import polars as pl

from mdf.places.fixes import to_tracks
from mdf.places.frames import COLUMNS
from mdf.places.logs import Narrowed, Narrowing
from mdf.places.tracks import Tracks
from mdf.study.logs import Logs
from mdf.study.study import BATCH_ROWS, Study


def read_tracks(
    study: Study,
    participants: list[str],
    max_accuracy: float,
    narrow: Narrowing = pl.LazyFrame.lazy,
    logs: Logs | None = None,
) -> Tracks:
    """The clean fixes of some participants, from the rows that `narrow` keeps of their `logs`."""
    rows = narrow(study.table("location", participants).select(COLUMNS))
    compact = rows.with_columns(pl.col("participant", "device").cast(pl.Categorical))
    sizes = study.manifest.rows_by_owner("location")
    is_huge = sum(sizes.get(participant, 0) for participant in participants) > BATCH_ROWS
    logs = logs or Logs(Narrowed(study, narrow), participants)
    return to_tracks(compact if is_huge else compact.collect(engine="streaming"), max_accuracy, logs)
