"""Writing a table that comes in pieces."""

from collections.abc import Iterable

import polars as pl

from mdf._utils.files import PathLike
from mdf._utils.scratch import scratch_folder
from mdf.study.clock import Clock
from mdf.study.output import check_destination, write_frame


def write_pieces(
    pieces: Iterable[pl.DataFrame], out: PathLike, clock: Clock | None = None
) -> tuple[int, int]:
    """Write one or more frames as one .csv or .parquet file, holding one at a time. Returns its shape."""
    path = check_destination(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent) as scratch:
        files = []
        for number, rows in enumerate(pieces):
            files.append(scratch / f"{number}.parquet")
            rows.write_parquet(files[-1], compression="lz4")
        whole = pl.scan_parquet(files, glob=False, hive_partitioning=False)
        return write_frame(whole, path, clock), len(whole.collect_schema())
