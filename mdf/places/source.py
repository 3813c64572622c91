"""A study's fixes as tracks."""

from collections.abc import Callable

import polars as pl

from mdf.places.fixes import Tracks, to_tracks
from mdf.places.frames import COLUMNS
from mdf.study.study import BATCH_ROWS, Study

Narrowing = Callable[[pl.LazyFrame], pl.LazyFrame]


def read_tracks(
    study: Study, participants: list[str], max_accuracy: float, narrow: Narrowing = pl.LazyFrame.lazy
) -> Tracks:
    """The clean fixes of some participants, from the rows that `narrow` keeps."""
    rows = narrow(study.table("location", participants).select(COLUMNS))
    compact = rows.with_columns(pl.col("participant", "device").cast(pl.Categorical))
    sizes = study.manifest.rows_by_owner("location")
    is_huge = sum(sizes.get(participant, 0) for participant in participants) > BATCH_ROWS
    return to_tracks(compact if is_huge else compact.collect(engine="streaming"), max_accuracy)
