"""Merging new rows into stored ones, keeping one copy of each."""

import polars as pl

from mdf.schema import Table


def merge(
    table: Table, stored: pl.DataFrame, new: pl.DataFrame, records: pl.Series
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the union in stored order, and which rows of `new` it gained.

    `records` tells which rows came in one line or file. Equal rows of one record are distinct things (two
    cells of unknown id in one scan), so a row repeats another only if its record has no more of them.
    """
    rows = pl.concat([stored, new], rechunk=False)
    key = sort_key(table)
    order = rows.select(
        *key,
        _row=pl.int_range(pl.len(), dtype=pl.UInt32),
        _record=records.cast(pl.Int64).clear(stored.height).append(records.cast(pl.Int64)),
    )
    if key:
        order = order.sort(key, maintain_order=True)
    same_key = pl.all_horizontal(True, *(pl.col(name).eq_missing(pl.col(name).shift()) for name in key))
    order = order.select(
        "_row",
        "_record",
        _group=(~same_key & pl.col("_row").is_not_null()).cum_sum(),
        _clash=same_key & pl.col("_record").ne_missing(pl.col("_record").shift()),
    )
    # Only rows that share participant, time and device with another record need their values compared.
    suspects = order.filter(pl.col("_group").is_in(order["_group"].filter(order["_clash"]).implode()))
    repeats = _repeats(table, rows, suspects)
    kept = order["_row"].filter(~order["_row"].is_in(repeats.implode()))
    gained = ~pl.int_range(stored.height, rows.height, dtype=pl.UInt32, eager=True).is_in(repeats.implode())
    unmoved = kept.len() == rows.height and kept.is_sorted()
    return (rows if unmoved else rows[kept]), gained


def sort_key(table: Table) -> list[str]:
    names = ("participant", table.time_column, None if table.identity else "device")
    return [name for name in names if name and name in table]


def _repeats(table: Table, rows: pl.DataFrame, suspects: pl.DataFrame) -> pl.Series:
    if suspects.is_empty():
        return suspects["_row"]
    as_logged = [
        pl.when(pl.col(column.resolved_from).is_null()).then(column.name).alias(column.name)
        for column in table.columns
        if column.resolved_from
    ]
    values = rows[suspects["_row"]].with_columns(as_logged).select(table.identity or table.names)
    return (
        suspects.with_columns(_values=values.hash_rows())
        .with_columns(_copy=pl.int_range(pl.len()).over("_group", "_record", "_values"))
        .filter(~pl.struct("_group", "_values", "_copy").is_first_distinct())["_row"]
    )
