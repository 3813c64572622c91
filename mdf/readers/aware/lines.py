"""The lines of one AWARE file, as every sensor's conversion takes and gives them."""

from collections.abc import Callable, Iterator

import polars as pl

Passes = Callable[[], Iterator[pl.DataFrame]]  # each call reads the file again, a piece at a time
Frames = Iterator[pl.DataFrame]


def mapped(
    passes: Passes, values: dict[str, pl.Expr | str], unless: pl.Expr | None = None, why: str = ""
) -> Frames:
    """Each line as a row with these `values`, `unless` it is to be set aside for the reason `why`."""
    reason = (
        pl.col("_reason") if unless is None else pl.coalesce("_reason", pl.when(unless).then(pl.lit(why)))
    )
    return (rows.select("time", "device", "_line", "_lines", _reason=reason, **values) for rows in passes())


def is_labelled(*words: str, column: str = "label") -> pl.Expr:
    return pl.col(column).str.to_lowercase().is_in(words).fill_null(False)
