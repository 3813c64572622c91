"""Telling durations in milliseconds from the seconds that mdf's tables hold."""

import polars as pl

from mdf._utils.errors import MdfError
from mdf.schema import Column, Table

JUDGED_ROWS = 20_000
LEAST_MILLISECONDS = 1_000  # the usual call or use lasts longer than this many milliseconds
TOO_LONG = 0.25  # with this share of durations beyond their limit, the unit is wrong, and not a few rows
APART = 5  # s; rows that are closer may be one event, logged twice


def check_durations(table: Table, rows: pl.DataFrame, source: str) -> None:
    """Refuse `rows`, which are typed but not yet validated, if a duration of theirs cannot be in seconds."""
    for column in table.columns:
        if column.unit != "s" or not column.valid or not rows.schema.get(column.name, pl.Null).is_numeric():
            continue
        if sign := _sign_of_milliseconds(column, rows.head(JUDGED_ROWS), column.valid[1]):
            raise MdfError(
                f"{source}: `{column.name}` must be in seconds, but {sign}. "
                "If it is in milliseconds, divide it by 1000."
            )


def _sign_of_milliseconds(column: Column, rows: pl.DataFrame, longest: float) -> str | None:
    seconds = pl.col(column.name)
    rows = rows.filter(seconds > 0, seconds.is_finite())
    if rows.is_empty() or rows.select(seconds.median() < LEAST_MILLISECONDS).item():
        return None
    if (beyond := (rows[column.name] > longest).sum()) >= TOO_LONG * rows.height:
        return f"{beyond:,} of {rows.height:,} values are over {longest:,.0f}"
    if column.name != "duration" or "time" not in rows.columns:
        return None
    # Calls and uses follow one another, so few can last far past the start of the next.
    phone = [pl.col(name) for name in ("participant", "device") if name in rows.columns] or [pl.lit(0)]
    later = pl.col("time").dt.epoch("ms").diff(-1).over(phone) / -1000
    timed = rows.sort("time").select(seconds, gap=later).filter(pl.col("gap") >= APART)
    overrunning = timed.filter(seconds > 3 * pl.col("gap")).height
    if overrunning >= max(3, timed.height / 3):
        return f"{overrunning:,} of {timed.height:,} rows would last far past the start of the next"
    return None
