"""Where the logs behind some fixes are read, to tell their logging style and when the phone was off."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import polars as pl

from mdf.schema import TABLES, Table
from mdf.study.logs import Stored

Narrowing = Callable[[pl.LazyFrame], pl.LazyFrame]


@dataclass(frozen=True)
class Narrowed(Stored):
    """The rows that `narrow` keeps of a study's tables, such as those before a cut-off."""

    narrow: Narrowing

    def read(self, table: str, columns: Sequence[str], participants: Collection[str]) -> pl.LazyFrame:
        return self.narrow(self.study.stored(table, participants, derived=False)).select(columns)


@dataclass(frozen=True, eq=False)
class OnlyFixes:
    """A frame of fixes with no other table, and the logging `style` that the user gave for it."""

    fixes: pl.LazyFrame
    style: str | None

    def has(self, table: str) -> bool:
        return table == "location"

    def schema(self, table: str) -> Table:
        return TABLES[table]

    def read(self, table: str, columns: Sequence[str], participants: Collection[str]) -> pl.LazyFrame:
        device = pl.col("device") if "device" in self.fixes.collect_schema() else pl.lit(None)
        position = pl.col("latitude", "longitude").cast(pl.Float64)
        rows = self.fixes.with_columns(pl.col("participant").cast(pl.String), position, device=device)
        return rows.cast({"device": pl.String}).select(columns)

    def declared_styles(self, table: str) -> pl.DataFrame:
        people = self.read(table, ["participant"], ())
        rows = people.unique() if self.style else people.clear()
        return rows.with_columns(device=None, style=pl.lit(self.style)).collect()
