"""The type of a column that nobody declared."""

from collections.abc import Iterable

import polars as pl

from mdf.readers import values
from mdf.schema import Column, Privacy
from mdf.schema.declaration import Kind

_NUMBER = Column("number", "float", Privacy.MEASURE)


def inferred_kind(cells: pl.Series, decimal: str | None = None, separator: str | None = None) -> Kind | None:
    """The narrowest type that loses none of the values; None if there are none."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return "string"
    if isinstance(cells.dtype, pl.Duration):
        return "float"
    text = values.blanked(values.as_text(cells.unique())).drop_nulls()
    if text.is_empty():
        return None
    if cells.dtype.is_float():
        return "float"
    if text.str.contains(r"(?i)^(true|false|yes|no)$").all():
        return "bool"
    if text.str.contains(r"^0\d|^\d{16,}$").any():  # a code such as 007, or more digits than a float holds
        return "string"
    numbers = values.as_numbers(text, _NUMBER, decimal or ".")
    if numbers.has_nulls():
        return "string"
    is_whole = (numbers == numbers.round()) & (numbers.abs() < 2**53)
    if not decimal:  # 1,000 may be a fraction, and among semicolons 1.000 too
        is_whole &= ~text.str.contains(values.TWO_READINGS) | (~text.str.contains(",") & (separator != ";"))
    return "int" if is_whole.all() else "float"


def widest(kinds: Iterable[Kind | None]) -> Kind | None:
    """The type of a column whose pieces have these types."""
    seen = set(kinds) - {None}
    if len(seen) > 1:
        return "float" if seen == {"int", "float"} else "string"
    return seen.pop() if seen else None
