"""What the conversions of all AWARE's sensors share."""

from collections.abc import Callable, Iterator

import polars as pl

ReadFile = Callable[[], Iterator[pl.DataFrame]]  # each call reads the file again, a batch at a time
Frames = Iterator[pl.DataFrame]


def convert_lines(
    read_file: ReadFile, values: dict[str, pl.Expr | str], unless: pl.Expr | None = None, why: str = ""
) -> Frames:
    """A row with these `values` for each line. Where `unless` holds, it is set aside because of `why`."""
    reason = (
        pl.col("_reason") if unless is None else pl.coalesce("_reason", pl.when(unless).then(pl.lit(why)))
    )
    return (
        rows.select("time", "device", "_line", "_lines", _reason=reason, **values) for rows in read_file()
    )


def is_labelled(*words: str, column: str = "label") -> pl.Expr:
    return pl.col(column).str.to_lowercase().is_in(words).fill_null(False)
