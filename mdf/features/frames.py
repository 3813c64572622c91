"""Checking a user's own frame as an imported file is checked."""

import warnings
from dataclasses import replace
from typing import Any

import polars as pl

from mdf._utils.errors import MdfError
from mdf.loading.durations import check_durations
from mdf.loading.validation import validate
from mdf.privacy.pseudonyms import one_spelling
from mdf.readers.cells import read_cells
from mdf.readers.people import check_one_person
from mdf.readers.tabular import Conventions, read_table, type_cells
from mdf.schema import TIME, Column, Table


def checked(table: Table, frame: Any, timezone: str, nobody: str) -> tuple[pl.DataFrame, list[pl.Series]]:
    """The frame's sound rows, typed, and the distinct values of any columns that the check found them for.

    If the frame names no participant, the rows are `nobody`'s.
    """
    columns = [replace(c, required=False) if c.name == "participant" else c for c in table.columns]
    cells = read_cells(frame, table.names)
    given = dict(zip(cells.header, cells.columns, strict=True))
    is_aware = "time" in given and getattr(given["time"].dtype, "time_zone", None)
    if is_aware:
        given["time"] = given["time"].dt.convert_time_zone("UTC").cast(TIME)
    # Placing a repeated wall-clock hour takes the participant, so only frames of instants can skip columns.
    telling = (_vouching(table, given[c.name]) for c in table.columns if is_aware and c.name in given)
    vouching = [few for few in telling if few is not None]
    clean = [given[few.name] for few in vouching]
    words = [few for few in vouching if few.dtype == pl.String and table[few.name].identifier != "address"]
    skipped = [column.name for column in clean]
    sheet = type_cells(
        cells,
        [c for c in columns if c.name not in skipped],
        conventions=Conventions(timezone),
        ignore=skipped,
    )
    check_durations(table, sheet.rows.with_columns(clean), f"The {table.name} frame")
    rows = validate(table, sheet.rows).with_columns(clean)
    if not set(rows.columns) & set(table.names) - {"participant", "time", "device"}:
        wanted = ", ".join(name for name in table.names[:8] if name not in ("participant", "time", "device"))
        raise MdfError(f"The {table.name} frame has none of that table's columns. Name them: {wanted}.")
    if "participant" in table and "participant" not in rows.columns:
        check_one_person(f"The {table.name} frame", cells.named(sheet.unused), rows)
        rows = rows.with_columns(participant=pl.lit(nobody))
    if rows["_reason"].count():
        reasons = ", ".join(
            f"{n:,} with {why}" for why, n in rows["_reason"].drop_nulls().value_counts().rows()
        )
        warnings.warn(f"Rows of the {table.name} frame were left out: {reasons}.", stacklevel=5)
        rows, words = rows.filter(pl.col("_reason").is_null()), []
    if nulled := sum(sheet.nulled.values()) + rows["_nulled"].sum():
        warnings.warn(
            f"{nulled:,} impossible values of the {table.name} frame were taken as unknown.", stacklevel=5
        )
    addresses = (c.name for c in table.columns if c.identifier == "address" and c.name in rows.columns)
    rows = rows.with_columns(_spelled_alike(rows[name]) for name in addresses)
    return rows.select(name for name in table.names if name in rows.columns), words


def _spelled_alike(addresses: pl.Series) -> pl.Series:
    distinct = addresses.unique().drop_nulls()
    spellings = one_spelling(distinct, "address")
    return addresses if spellings.equals(distinct) else addresses.replace(distinct, spellings)


def _vouching(table: Table, given: pl.Series) -> pl.Series | None:
    """A few values which show that checking would leave a column as it is; None if it might not."""
    column = table[given.name]
    if given.dtype != column.dtype or (column.required and given.has_nulls()):
        return None
    try:
        if (few := _telling(column, given)) is None:
            return None
        rows = few.to_frame()
        if column.kind == "string":
            rows = read_table(rows, [column]).rows
        rows = validate(table, rows.with_columns(_reason=pl.lit(None, pl.String)))
        return few if rows[given.name].equals(few) and not rows["_reason"].count() else None
    except MdfError:  # the full check names the row
        return None


def _telling(column: Column, given: pl.Series) -> pl.Series | None:
    """The values that vouch for all: the distinct words, or the extremes where only a range is asked."""
    if column.name == "participant":
        return given.rle().struct.field("value").unique().alias(given.name)
    if column.kind in ("string", "bool"):
        return given.unique().drop_nulls()
    if column.name == "time" or (column.kind == "float" and not column.unknown):
        value = pl.col(given.name)
        return given.to_frame().select(value.nan_min().append(value.nan_max())).to_series()
    return None
