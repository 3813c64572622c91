"""Checking values against their declaration."""

from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from mdf.schema import Column, Table

EARLIEST = datetime(2004, 1, 1, tzinfo=UTC)  # before any phone study; clocks reset to 1970, 1980 or 2000
CLOCK_LEAD = timedelta(days=1)
IMPOSSIBLE_TIME = "impossible time"


def is_possible_time(time: pl.Expr) -> pl.Expr:
    latest = datetime.now(UTC) + CLOCK_LEAD
    return time.dt.epoch("ms").is_between(int(EARLIEST.timestamp() * 1000), int(latest.timestamp() * 1000))


def validate(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Give `_reason` to rows with a bad required value; make other bad values null, counted in `_nulled`."""
    reasons, nulled = [pl.col("_reason")], [pl.lit(0, pl.UInt32)]
    cleaned = []
    present = rows.schema
    for column in (column for column in table.columns if column.name in present):
        if present[column.name] == pl.Null or not (column.required or _is_constrained(column)):
            continue
        value, possible = _checked(column, present[column.name])
        cleaned.append(pl.when(possible).then(value).alias(column.name))
        if column.required:
            what = "coordinates" if column.name in ("latitude", "longitude") else column.name
            impossible = IMPOSSIBLE_TIME if column.kind == "time" else f"impossible {what}"
            reasons.append(
                pl.when(value.is_null()).then(pl.lit(f"no {what}")).when(~possible).then(pl.lit(impossible))
            )
        else:
            nulled.append((~possible).cast(pl.UInt32))
    if all(name in present and name in table and table[name].kind == "time" for name in ("start", "end")):
        reasons.append(pl.when(pl.col("end") < pl.col("start")).then(pl.lit("ends before it starts")))
    return rows.with_columns(*cleaned, _reason=pl.coalesce(reasons), _nulled=pl.sum_horizontal(nulled))


def _is_constrained(column: Column) -> bool:
    # The hundreds of float32 statistics have no bounds; their readers turn NaN into null.
    return bool(column.valid or column.unknown or column.codes) or column.kind in ("float", "time")


def _checked(column: Column, dtype: Any) -> tuple[pl.Expr, pl.Expr]:
    """The value in its stored spelling, null if unknown, and whether it is possible."""
    value = pl.col(column.name)
    if column.codes:
        words = {str(code): word for code, word in column.codes.items()}
        words |= {word: word for word in words.values()}
        text = value.cast(pl.String)
        value = pl.when(~text.is_in([str(code) for code in column.unknown])).then(text)
        word = value.replace_strict(words, default=None, return_dtype=pl.String)
        return word.fill_null(value), pl.when(value.is_not_null()).then(word.is_not_null())
    if column.kind == "time":
        # A secondary time, such as the end of a calendar event, may lie far from the study.
        return value, is_possible_time(value) if column.required else value.dt.year().is_between(1971, 2100)
    if column.kind in ("string", "bool"):
        return (pl.when(value != "").then(value) if column.kind == "string" else value), pl.lit(True)
    if dtype.is_float():
        value = value.fill_nan(None)
    if column.unknown:
        value = pl.when(pl.all_horizontal(value != sentinel for sentinel in column.unknown)).then(value)
    return value, value.is_between(*column.valid) if column.valid else value.is_finite()
