"""Where the context's readings come from: a study, or a caller's own frames."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.features.source import ONLY_PARTICIPANT, Source
from mdf.loading.validation import validate
from mdf.readers.tabular import Conventions, read_table
from mdf.schema import TABLES, Table
from mdf.schema.columns import EVENT_TIME, PARTICIPANT
from mdf.study.clock import Clock, zone_named
from mdf.study.study import Study, StudyLike, open_study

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


def open_source(given: Readings, timezone: str | None) -> tuple[Study | Frames, Clock]:
    """The readings and their clock. Frames are checked as imported files are."""
    if not isinstance(given, Mapping):
        source = Source(given, timezone)
        return open_study(source.study or given), source.clock
    frames = {}
    for name, rows in given.items():
        if name not in TABLES:
            raise unknown("table", name, TABLES)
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
        rows = read_table(moments, columns, conventions=Conventions(zone)).rows
        if "participant" not in rows.columns:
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
    checked = validate(table, rows.with_columns(_reason=pl.lit(None, pl.String)))
    return checked.select(rows.columns).equals(rows) and not checked["_reason"].count()
