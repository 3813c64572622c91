"""Where rows come from: a study, or the user's own frames."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.features.frames import checked
from mdf.schema import TABLES, Table
from mdf.study.clock import Clock, zone_named
from mdf.study.logs import Stored
from mdf.study.study import Study, open_study
from mdf.study.styles import check_overrides, for_everyone
from mdf.study.timeline import ranges

if TYPE_CHECKING:
    from mdf.places.pois.surroundings import PoiIndex

ONLY_PARTICIPANT = "participant"  # the code given to a frame that names nobody


class Source:
    """Typed tables by name. `given` is a study, its folder, or {table: polars or pandas frame}.

    `logging` has styles by table, which take the place of those declared or inferred.
    """

    def __init__(self, given: Any, timezone: str | None = None, logging: Any = None) -> None:
        self.study: Study | None = None
        self.frames: dict[str, pl.DataFrame] = {}
        self._sizes: dict[str, dict[str, int]] = {}
        self._declared: dict[str, pl.DataFrame] = {}
        self._runs_of: dict[tuple[str, ...], pl.DataFrame] = {}
        self._distinct: dict[tuple[str, str], pl.Series] = {}
        if isinstance(given, Study | str | PathLike):
            self.study = open_study(given)
            self.clock, self.logging = self.study.clock(), check_overrides(logging, self.schema)
            if timezone and self.clock.zone and zone_named(timezone) != self.clock.zone:
                raise MdfError(f"The study has its own time zone, {self.clock.zone}. Leave timezone out.")
            if timezone:
                self.clock = replace(self.clock, zone=zone_named(timezone))
            return
        if not isinstance(given, Mapping):
            raise MdfError("Give a study, or frames by table, as in {'battery': frame}.")
        if not timezone:
            raise MdfError("Frames need the zone of local time, as in timezone='Europe/Rome'.")
        self.logging = check_overrides(logging, self.schema)
        for name, frame in given.items():
            self.frames[name], words = checked(self.schema(name), frame, timezone, ONLY_PARTICIPANT)
            self._distinct |= {(name, column.name): column for column in words}
        self.clock = Clock(zone_named(timezone), self.frames.get("timezones"))

    def schema(self, table: str) -> Table:
        if self.study:
            return self.study.schema(table)
        if table not in TABLES:
            raise unknown("table", table, TABLES)
        return TABLES[table]

    def declared_styles(self, table: str) -> pl.DataFrame:
        if table in self.logging:
            return for_everyone(self.sizes(table), self.logging[table])
        if table not in self._declared:
            self._declared[table] = (
                Stored(self.study).declared_styles(table) if self.study else pl.DataFrame()
            )
        return self._declared[table]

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
        from mdf.places.pois.surroundings import PoiIndex

        return PoiIndex(self.whole("pois"))

    def whole(self, table: str) -> pl.DataFrame:
        return self.read(table, self.schema(table).names).collect()

    def distinct(self, table: str, column: str) -> pl.Series:
        """A column's values, over everyone."""
        if (table, column) not in self._distinct:
            rows = self.read(table, [column]).unique().drop_nulls()
            self._distinct[table, column] = rows.collect().to_series()
        return self._distinct[table, column]

    def has(self, table: str) -> bool:
        return bool(self.sizes(table)) if self.study else table in self.frames

    def runs(self, table: str, participants: Collection[str]) -> pl.DataFrame:
        """The runs of these participants' rows in a frame: whose (`value`), `len`, `first` and `after`."""
        if (key := (table, *participants)) not in self._runs_of:
            self._runs_of[key] = self._runs[table].filter(pl.col("value").is_in(list(participants)))
        return self._runs_of[key]

    def _of(self, table: str, participants: Collection[str]) -> pl.DataFrame:
        """Some participants' rows; with no copy where they lie together, as they mostly do."""
        runs = self.runs(table, participants)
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
