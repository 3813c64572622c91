"""Half-open intervals of time, per participant."""

import polars as pl


def subtract(rows: pl.DataFrame, taken: pl.DataFrame) -> pl.DataFrame:
    """`rows`, which must not overlap one another, cut down to the time that no row of `taken` covers."""
    taken = taken.filter(pl.col("start") < pl.col("end"))
    if taken.is_empty():
        return rows

    def edges(frame: pl.DataFrame, row: pl.Expr, cover: int) -> list[pl.DataFrame]:
        return [
            frame.select("participant", at=edge, row=sign * row, cover=pl.lit(sign * cover, pl.Int64))
            for edge, sign in (("start", 1), ("end", -1))
        ]

    number = pl.int_range(1, pl.len() + 1)
    pieces = (
        pl.concat([*edges(rows, number, 0), *edges(taken, number * 0, 1)])
        .group_by("participant", "at")
        .sum()
        .sort("participant", "at")
        .select(pl.col("row", "cover").cum_sum(), start="at", end=pl.col("at").shift(-1))
        .filter(pl.col("row") > 0, pl.col("cover") == 0)
    )
    return rows[pieces["row"] - 1].with_columns(pieces["start"], pieces["end"])
