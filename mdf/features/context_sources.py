"""Where the context's readings come from: a study, or a caller's own frames."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.loading.validation import validate
from mdf.readers.tabular import Conventions, read_table
from mdf.schema import TABLES, Table
from mdf.schema.columns import EVENT_TIME, PARTICIPANT
from mdf.study.clock import Clock, zone_named
from mdf.study.study import Study, StudyLike, open_study

Source: TypeAlias = StudyLike | Mapping[str, Any]
MOMENTS = Table("moments", "The instants to describe", (PARTICIPANT, EVENT_TIME))
SOLE_PARTICIPANT = "me"  # whose the rows of a frame with no `participant` are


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
        rows = self.frames.get(name, TABLES[name].empty()).lazy()
        return rows.filter(pl.col("participant").is_in(list(participants)))

    def batches(self, *_tables: str) -> Iterator[list[str]]:
        yield self.participants  # they are in memory already


def open_source(
    source: Source, timezone: str | None, owner: str = SOLE_PARTICIPANT
) -> tuple[Study | Frames, Clock]:
    """The readings and their clock. `timezone` overrides a study's; `owner` owns rows that name nobody."""
    zone = zone_named(timezone) if timezone else None
    if not isinstance(source, Mapping):
        study = open_study(source)
        return study, Clock(zone) if zone else study.clock()
    frames = {}
    for name, rows in source.items():
        if name not in TABLES:
            raise unknown("table", name, TABLES)
        frames[name] = _valid(TABLES[name], typed(TABLES[name], rows, zone, owner))
    return Frames(frames), Clock(zone, frames.get("timezones"))


def typed(table: Table, rows: Any, zone: str | None, owner: str = SOLE_PARTICIPANT) -> pl.DataFrame:
    """The columns of `table` that `rows` has: a polars or pandas frame, a list of dicts, or one dict."""
    if isinstance(rows, Mapping | list | tuple):
        rows = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    if isinstance(rows, pl.DataFrame) and rows.is_empty():
        return table.empty()
    given = rows.schema if isinstance(rows, pl.DataFrame) else {}
    required = (c.name for c in table.columns if c.required and c.name != "participant")
    if all(name in given for name in required) and all(
        name in table and table[name].dtype == dtype for name, dtype in given.items()
    ):
        frame = rows
    else:
        columns = [replace(c, required=False) if c.name == "participant" else c for c in table.columns]
        try:
            frame = read_table(rows, columns, conventions=Conventions(zone)).rows
        except MdfError as error:
            raise MdfError(f"In {table.name!r}: {error}") from None
        frame = frame.drop("_line", "_lines", "_reason")
    if "participant" in table and "participant" not in frame:
        frame = frame.with_columns(participant=pl.lit(owner))
    return frame


def _valid(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows as ingest would have stored them."""
    checked = validate(table, rows.with_columns(_reason=pl.lit(None, pl.String)))
    return table.conform(checked.filter(pl.col("_reason").is_null()))
