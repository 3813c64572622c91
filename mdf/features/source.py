"""Where rows come from: a study, or the user's own frames."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.features.timeline import ranges
from mdf.loading.validation import validate
from mdf.places.frames import check_one_person
from mdf.readers.cells import read_cells
from mdf.readers.tabular import Conventions, read_table, type_cells
from mdf.schema import TABLES, Table
from mdf.study.clock import Clock, zone_named
from mdf.study.study import Study, open_study

if TYPE_CHECKING:
    from mdf.places.pois import Pois

ONLY_PARTICIPANT = "participant"  # the code given to a frame that names nobody


class Source:
    """Typed tables by name. `given` is a study, its folder, or {table: polars or pandas frame}."""

    def __init__(self, given: Any, timezone: str | None = None) -> None:
        self.study: Study | None = None
        self.frames: dict[str, pl.DataFrame] = {}
        self._sizes: dict[str, dict[str, int]] = {}
        if isinstance(given, Study | str | PathLike):
            self.study = open_study(given)
            self.clock = self.study.clock()
            if timezone and self.clock.zone and zone_named(timezone) != self.clock.zone:
                raise MdfError(f"The study has its own time zone, {self.clock.zone}. Leave timezone out.")
            if timezone:
                self.clock = replace(self.clock, zone=zone_named(timezone))
            return
        if not isinstance(given, Mapping):
            raise MdfError("Give a study, or frames by table, as in {'battery': frame}.")
        if not timezone:
            raise MdfError("Frames need the zone of local time, as in timezone='Europe/Rome'.")
        self.frames = {name: _typed(self.schema(name), frame, timezone) for name, frame in given.items()}
        self.clock = Clock(zone_named(timezone), self.frames.get("timezones"))

    def schema(self, table: str) -> Table:
        if self.study:
            return self.study.schema(table)
        if table not in TABLES:
            raise unknown("table", table, TABLES)
        return TABLES[table]

    def sizes(self, table: str) -> dict[str, int]:
        """Rows by participant."""
        if table not in self._sizes:
            if self.study:
                self.study.table(table, [])  # brings a derived table up to date
                self._sizes[table] = self.study.manifest.rows_by_owner(table)
            else:
                runs = self._runs.get(table)
                self._sizes[table] = (
                    {} if runs is None else dict(runs.group_by("value").agg(pl.sum("len")).rows())
                )
        return self._sizes[table]

    @property
    def participants(self) -> list[str]:
        if self.study:
            return self.study.participants
        return sorted(
            {
                code
                for rows in self.frames.values()
                for code in rows.get_column("participant", default=pl.Series([])).unique()
            }
        )

    @cached_property
    def pois(self) -> "Pois":
        from mdf.places.pois import Pois

        return Pois(self.whole("pois"))

    def whole(self, table: str) -> pl.DataFrame:
        return self.read(table, self.schema(table).names).collect()

    def has(self, table: str) -> bool:
        return bool(self.sizes(table)) if self.study else table in self.frames

    def _of(self, table: str, participants: Collection[str]) -> pl.DataFrame:
        """Some participants' rows; with no copy where they lie together, as they mostly do."""
        runs = self._runs[table].filter(pl.col("value").is_in(list(participants)))
        first, after = runs["first"].to_numpy(), runs["after"].to_numpy()
        if len(first) and (first[1:] == after[:-1]).all():
            return self.frames[table][int(first[0]) : int(after[-1])]
        return self.frames[table][ranges(first, after)[1]]

    @cached_property
    def _runs(self) -> dict[str, pl.DataFrame]:
        after = pl.col("len").cast(pl.Int64).cum_sum()
        return {
            table: rows["participant"]
            .rle()
            .struct.unnest()
            .with_columns(first=after - pl.col("len"), after=after)
            for table, rows in self.frames.items()
            if "participant" in rows.columns
        }

    def read(
        self, table: str, columns: Sequence[str], participants: Collection[str] | None = None
    ) -> pl.LazyFrame:
        if self.study:
            return self.study.table(table, participants).select(columns)
        schema = self.schema(table)
        if table not in self.frames:
            return pl.LazyFrame(schema={name: schema[name].dtype for name in columns})
        rows = self.frames[table].lazy()
        if participants is not None and not self.sizes(table).keys() <= set(participants):
            rows = self._of(table, participants).lazy()
        present = rows.collect_schema()
        lacking = (pl.lit(None, schema[name].dtype).alias(name) for name in columns if name not in present)
        return rows.with_columns(lacking).select(columns)


def _typed(table: Table, frame: Any, timezone: str) -> pl.DataFrame:
    """A user's frame, checked as an imported file is."""
    columns = [replace(c, required=False) if c.name == "participant" else c for c in table.columns]
    cells = read_cells(frame, table.names)
    given = dict(zip(cells.header, cells.columns, strict=True))
    is_aware = "time" in given and getattr(given["time"].dtype, "time_zone", None)
    # Placing a repeated wall-clock hour takes the participant, so only frames of instants can skip columns.
    clean = [
        given[c.name]
        for c in table.columns
        if is_aware and c.name in given and _is_clean(table, given[c.name])
    ]
    skipped = [column.name for column in clean]
    sheet = type_cells(
        cells,
        [c for c in columns if c.name not in skipped],
        conventions=Conventions(timezone),
        ignore=skipped,
    )
    rows = validate(table, sheet.rows).with_columns(clean)
    if not set(rows.columns) & set(table.names) - {"participant", "time", "device"}:
        wanted = ", ".join(name for name in table.names[:8] if name not in ("participant", "time", "device"))
        raise MdfError(f"The {table.name} frame has none of that table's columns. Name them: {wanted}.")
    if "participant" in table and "participant" not in rows.columns:
        check_one_person(sheet.unused)
        rows = rows.with_columns(participant=pl.lit(ONLY_PARTICIPANT))
    if rows["_reason"].count():
        reasons = ", ".join(
            f"{n:,} with {why}" for why, n in rows["_reason"].drop_nulls().value_counts().rows()
        )
        warnings.warn(f"Rows of the {table.name} frame were left out: {reasons}.", stacklevel=5)
        rows = rows.filter(pl.col("_reason").is_null())
    if nulled := sum(sheet.nulled.values()) + rows["_nulled"].sum():
        warnings.warn(
            f"{nulled:,} impossible values of the {table.name} frame were taken as unknown.", stacklevel=5
        )
    return rows.select(name for name in table.names if name in rows.columns)


def _is_clean(table: Table, given: pl.Series) -> bool:
    """Whether checking would leave a column of text or flags as it is, judged from its distinct values."""
    column = table[given.name]
    if (
        given.dtype != column.dtype
        or column.kind not in ("string", "bool")
        or (column.required and given.has_nulls())
    ):
        return False
    distinct = given.unique().drop_nulls()
    try:
        return validate(table, read_table(distinct.to_frame(), [column]).rows)[given.name].equals(distinct)
    except MdfError:  # the full check names the row
        return False
