"""Writing the context table to a file."""

import tempfile
from collections.abc import Collection
from pathlib import Path

import polars as pl

from mdf.features.context import context_batches
from mdf.files import PathLike
from mdf.study.output import check_destination, write_frame
from mdf.study.study import StudyLike, open_study


def write_context_table(
    study: StudyLike,
    out: PathLike,
    *,
    participants: Collection[str] | None = None,
    sensors: Collection[str] | None = None,
) -> int:
    """Write `context_table` to a .csv or .parquet file in bounded memory. Returns the number of rows."""
    path, opened = check_destination(out), open_study(study)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mdf-", dir=path.parent) as scratch:
        pieces = []
        for number, rows in enumerate(context_batches(opened, participants=participants, sensors=sensors)):
            pieces.append(Path(scratch, f"{number}.parquet"))
            rows.write_parquet(pieces[-1], compression="lz4")
        return write_frame(pl.scan_parquet(pieces, glob=False, hive_partitioning=False), path, opened.clock())
