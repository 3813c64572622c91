"""Checking values against their declaration."""

from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from mdf.schema import TABLES, TIME, Column, Privacy, Table
from mdf.schema.sensors import RADIO_STATES, RADIO_STATUS

# Clocks that were never set start in 1970 or 1980. Other wrong clocks show only beside a person's other data.
EARLIEST = datetime(1981, 1, 1, tzinfo=UTC)
FURTHEST_APART = timedelta(days=3653)  # two times of one logged line; a GPS week rollover is 19.6 years
CLOCK_LEAD = timedelta(days=1)
IMPOSSIBLE_TIME = "impossible time"


def is_possible_time(time: pl.Expr) -> pl.Expr:
    return time.dt.epoch("ms").is_between(int(EARLIEST.timestamp() * 1000), _latest_ms())


def _latest_ms() -> int:
    return int((datetime.now(UTC) + CLOCK_LEAD).timestamp() * 1000)


def validate(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Give `_reason` to rows with a bad required value; make other bad values null, counted in `_nulled`."""
    reasons, nulled = [pl.col("_reason")], [pl.lit(0, pl.UInt32)]
    cleaned = []
    present = rows.schema
    for column in (column for column in table.columns if column.name in present):
        if column.name == table.item and column.identifier == "address" and present[column.name] == pl.String:
            reasons.append(pl.when(pl.col(column.name).is_in(RADIO_STATES)).then(pl.lit(RADIO_STATUS)))
        if present[column.name] == pl.Null or not (column.required or _is_constrained(column)):
            continue
        if column.kind == "time":
            value, possible = pl.col(column.name), _is_possible_for(table, column, has_time="time" in present)
        else:
            value, possible = _checked(column, present[column.name])
        cleaned.append(pl.when(possible).then(value).alias(column.name))
        if column.required:
            what = "coordinates" if column.name in ("latitude", "longitude") else column.name
            impossible = IMPOSSIBLE_TIME if column.kind == "time" else f"impossible {what}"
            reasons.append(
                pl.when(value.is_null()).then(pl.lit(f"no {what}")).when(~possible).then(pl.lit(impossible))
            )
        elif column.invalidates:
            reasons.append(pl.when(~possible).then(pl.lit(column.invalidates)))
        else:
            nulled.append((~possible).cast(pl.UInt32))
    if all(name in present and name in table and table[name].kind == "time" for name in ("start", "end")):
        reasons.append(pl.when(pl.col("end") < pl.col("start")).then(pl.lit("ends before it starts")))
    return rows.with_columns(*cleaned, _reason=pl.coalesce(reasons), _nulled=pl.sum_horizontal(nulled))


def _is_possible_for(table: Table, column: Column, has_time: bool) -> pl.Expr:
    time, is_own_table = pl.col(column.name), table.name not in TABLES
    is_set, is_in_a_lifetime = time.dt.epoch("ms") != 0, time.dt.year().is_between(1900, 2100)
    if column.required:
        # The only date in a researcher's table may be a date of birth.
        has_passed = time.dt.epoch("ms") <= _latest_ms()
        return is_set & is_in_a_lifetime & has_passed if is_own_table else is_possible_time(time)
    if is_own_table:
        return is_in_a_lifetime
    if column.privacy is Privacy.PRIVATE or not has_time:  # a calendar's series can start on a birthday
        return is_set & is_in_a_lifetime
    return (time.cast(TIME) - pl.col("time").cast(TIME)).abs() <= FURTHEST_APART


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
    if column.kind in ("string", "bool"):
        return (pl.when(value != "").then(value) if column.kind == "string" else value), pl.lit(True)
    if dtype.is_float():
        value = value.fill_nan(None)
    if column.unknown:
        value = pl.when(pl.all_horizontal(value != sentinel for sentinel in column.unknown)).then(value)
    return value, value.is_between(*column.valid) if column.valid else value.is_finite()
