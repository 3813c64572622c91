"""Writing a table that is too large to hold, one batch at a time."""

from collections.abc import Iterable

import polars as pl

from mdf._utils.arguments import WrongTypeError, checks_types
from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike
from mdf._utils.scratch import scratch_folder
from mdf.study.clock import Clock
from mdf.study.output import check_destination, write_frame


@checks_types
def write_pieces(
    pieces: Iterable[pl.DataFrame], out: PathLike, clock: Clock | None = None
) -> tuple[int, int]:
    """Write several frames as one file, holding only one of them in memory at a time.

    Args:
        pieces: One or more polars frames with the same columns, such as those of `feature_batches`.
        out: The .csv or .parquet file to write.
        clock: A study's `clock()`, to give a CSV file's times in local time rather than in UTC.

    Returns:
        The numbers of rows and of columns that were written.

    Example:
        >>> import polars as pl
        >>> mdf.features.write_pieces([pl.DataFrame({"a": [1, 2]}), pl.DataFrame({"a": [3]})], "a.parquet")
        (3, 1)
    """
    path = check_destination(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent) as scratch:
        files = []
        for number, rows in enumerate(pieces):
            if not isinstance(rows, pl.DataFrame):
                raise WrongTypeError("The argument pieces takes several polars frames, as in [frame].")
            files.append(scratch / f"{number}.parquet")
            rows.write_parquet(files[-1], compression="lz4")
        if not files:
            raise MdfError("There is nothing to write. Give at least one frame.")
        whole = pl.scan_parquet(files, glob=False, hive_partitioning=False)
        return write_frame(whole, path, clock), len(whole.collect_schema())
