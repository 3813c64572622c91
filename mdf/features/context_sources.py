"""Where the context's readings come from: a study, or a caller's own frames."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.features.source import ONLY_PARTICIPANT, Source
from mdf.loading.validation import validate
from mdf.privacy.pseudonyms import one_spelling
from mdf.readers.cells import read_cells
from mdf.readers.people import check_one_respondent
from mdf.readers.tabular import Conventions, type_cells
from mdf.schema import TABLES, TIME, Table
from mdf.schema.columns import EVENT_TIME, PARTICIPANT
from mdf.study.clock import Clock, zone_named
from mdf.study.logs import Stored
from mdf.study.study import Study, StudyLike, open_study
from mdf.study.styles import check_overrides, for_everyone
from mdf.study.timeline import LANE

Readings: TypeAlias = StudyLike | Mapping[str, Any]
MOMENTS = Table("moments", "The instants to describe", (PARTICIPANT, EVENT_TIME))


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames by table name, read as a study is."""

    frames: dict[str, pl.DataFrame]

    @property
    def tables(self) -> list[str]:
        return sorted(self.frames)

    @property
    def participants(self) -> list[str]:
        owners = (frame["participant"].unique() for frame in self.frames.values() if "participant" in frame)
        return sorted(set[str]().union(*owners))

    def table(self, name: str, participants: Collection[str]) -> pl.LazyFrame:
        rows = self.frames[name] if name in self.frames else TABLES[name].empty()
        return rows.lazy().filter(pl.col("participant").is_in(list(participants)))

    def between(self, name: str, participants: Collection[str], _first: int, _last: int) -> pl.LazyFrame:
        return self.table(name, participants)

    def batches(self, *_tables: str) -> Iterator[list[str]]:
        yield self.participants  # they are in memory already


@dataclass(frozen=True, eq=False)
class Logged:
    """Readings from `first` to `last`, in epoch milliseconds, as `Logs` reads them.

    `logging` has styles by table, which take the place of those declared or inferred.
    """

    readings: Study | Frames
    logging: Mapping[str, str] = field(default_factory=dict)
    first: int = 0
    last: int = LANE - 1
    _declared: dict[str, pl.DataFrame] = field(default_factory=dict)

    @classmethod
    def of(cls, readings: Study | Frames, logging: Mapping[str, str] | None) -> "Logged":
        return cls(readings, check_overrides(logging, _table_named))

    def has(self, table: str) -> bool:
        return table in self.readings.tables

    def schema(self, table: str) -> Table:
        return TABLES[table]

    def read(self, table: str, columns: Sequence[str], participants: Collection[str]) -> pl.LazyFrame:
        first, last = (pl.lit(ms, pl.Int64).cast(TIME) for ms in (self.first, self.last))
        is_within = pl.col("time").is_between(first, last)
        return (
            self.readings.between(table, participants, self.first, self.last)
            .filter(is_within)
            .select(columns)
        )

    def declared_styles(self, table: str) -> pl.DataFrame:
        if table not in self._declared:
            self._declared[table] = pl.DataFrame()
            if table in self.logging:
                self._declared[table] = for_everyone(self.readings.participants, self.logging[table])
            elif isinstance(self.readings, Study):
                self._declared[table] = Stored(self.readings).declared_styles(table)
        return self._declared[table]


def _table_named(name: str) -> Table:
    if name not in TABLES:
        raise unknown("table", name, TABLES)
    return TABLES[name]


def open_source(given: Readings, timezone: str | None) -> tuple[Study | Frames, Clock]:
    """The readings and their clock. Frames are checked as imported files are."""
    if not isinstance(given, Mapping):
        source = Source(given, timezone)
        return open_study(source.study or given), source.clock
    frames = {}
    for name, rows in given.items():
        _table_named(name)
        if isinstance(rows, Mapping | list | tuple):
            rows = pl.DataFrame(rows, infer_schema_length=None, strict=False)
        if not isinstance(rows, pl.DataFrame) or not (rows.is_empty() or _is_stored_form(TABLES[name], rows)):
            rows = Source({name: rows}, timezone).frames[name]
        frames[name] = TABLES[name].conform(rows) if rows.height else TABLES[name].empty()
    return Frames(frames), Clock(zone_named(timezone) if timezone else None, frames.get("timezones"))


def read_moments(moments: Any, zone: str | None, everyone: Sequence[str]) -> pl.DataFrame:
    """`participant` and `time`. A frame may leave out the first if there is only one of `everyone`."""
    if isinstance(moments, pl.DataFrame) and set(MOMENTS.polars_schema.items()) <= set(
        moments.schema.items()
    ):
        rows = moments.select(MOMENTS.names)
    else:
        columns = [replace(PARTICIPANT, required=len(everyone) > 1), EVENT_TIME]
        cells = read_cells(moments, MOMENTS.names)
        rows = (sheet := type_cells(cells, columns, conventions=Conventions(zone))).rows
        if "participant" not in rows.columns:
            check_one_respondent("The table of moments", cells.named(sheet.unused), rows["time"])
            rows = rows.with_columns(participant=pl.lit(everyone[0] if everyone else ONLY_PARTICIPANT))
        rows = rows.select(MOMENTS.names)
    if any(column.has_nulls() for column in rows):
        raise MdfError("Some moments have no participant or no readable time. Drop or correct those rows.")
    return rows


def _is_stored_form(table: Table, rows: pl.DataFrame) -> bool:
    """Whether rows are as a study holds them, and so need no reading."""
    if not set(rows.schema.items()) <= set(table.polars_schema.items()):
        return False
    if any(column.required and column.name not in rows.columns for column in table.columns):
        return False
    addresses = (c.name for c in table.columns if c.identifier == "address" and c.name in rows.columns)
    if any(not one_spelling(rows[name], "address").equals(rows[name]) for name in addresses):
        return False
    checked = validate(table, rows.with_columns(_reason=pl.lit(None, pl.String)))
    return checked.select(rows.columns).equals(rows) and not checked["_reason"].count()
