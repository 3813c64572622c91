"""What graphs are made from: a study or a user's frame, seen through a window of time."""

import os
from copy import copy
from dataclasses import replace
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from mdf._utils.errors import MdfError
from mdf.features.app_categories import task_events
from mdf.readers.cells import read_cells
from mdf.readers.tabular import Conventions, type_cells
from mdf.schema import TABLES
from mdf.schema.online import is_outsider
from mdf.study.clock import Clock, zone_named
from mdf.study.study import Study, StudyLike, open_study

if TYPE_CHECKING:
    import pandas

Frame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pandas.DataFrame"
Source: TypeAlias = "StudyLike | Frame"
Moment: TypeAlias = str | date | datetime | None

PAIR = ["participant", "other"]
# (a, b) and (b, a) are one pair, which is named in the order of the codes.
UNORDERED = {"participant": pl.min_horizontal(PAIR), "other": pl.max_horizontal(PAIR)}
IS_TIE = (pl.col("other") != pl.col("participant")) & ~is_outsider(pl.col("other"))


class View:
    """The tables of a study, or the one table that a frame stands for, from `start` until before `end`.

    A frame with a `time` column is `contacts`, and any other is `edges`.
    """

    def __init__(
        self, source: Source, start: Moment = None, end: Moment = None, timezone: str | None = None
    ) -> None:
        self.study = open_study(source) if isinstance(source, Study | str | os.PathLike) else None
        stored_zone = self.study.manifest.timezone if self.study else None
        zone = zone_named(timezone) if timezone else stored_zone
        self._frames = {} if self.study else _as_table(source, zone)
        self._read: dict[str, pl.DataFrame] = {}
        self._is_one_of_many = False
        self.name = str(self.study.path) if self.study else "The frame"
        self.start, self.end = _instant("start", start, zone), _instant("end", end, zone)
        if self.start and self.end and self.start >= self.end:
            raise MdfError(
                f"The window from {start} to {end} is empty. Its end is the first moment left out, so give "
                "a later one: for a single day, the next day."
            )

    def until(self, end: datetime) -> "View":
        """The same source with another end. All such views share one reading of their `events`."""
        view = copy(self)
        view.end, view._is_one_of_many = end, True
        return view

    def events(self, table: str) -> pl.LazyFrame:
        """Calls, reactions or app uses before the window's end."""
        if table in self._read:
            rows = self._read[table].lazy()
        elif table == "app_events" and self.study:  # without launchers, which everyone would share
            rows = task_events(self.study).select("time", pl.col("participant", "app").cast(pl.Categorical))
        else:
            rows = self.whole(table)
        if self._is_one_of_many and table not in self._read:
            self._read[table] = rows.collect(engine="streaming")
            rows = self._read[table].lazy()
        return rows.filter(self.has_not_ended)

    def whole(self, table: str, participants: list[str] | None = None) -> pl.LazyFrame:
        """A table at all times."""
        if self.study:
            return self.study.table(table, participants)
        return self._frames.get(table, TABLES[table].empty()).lazy()

    def so_far(self, table: str, participants: list[str] | None = None) -> pl.LazyFrame:
        """The events before the window's end."""
        return self.whole(table, participants).filter(self.has_not_ended)

    @property
    def has_begun(self) -> pl.Expr:
        """Whether an event is at or after the window's start."""
        return pl.col("time") >= self.start if self.start else pl.col("time").is_not_null()

    @property
    def has_not_ended(self) -> pl.Expr:
        return pl.col("time") < self.end if self.end else pl.col("time").is_not_null()

    def holds(self, table: str) -> bool:
        return not self.whole(table).head(1).collect().is_empty()

    def batches(self, table: str) -> list[list[str] | None]:
        """Groups of participants whose rows fit in memory; at least one."""
        return [*(self.study.batches(table) if self.study else ())] or [None]

    def people(self) -> pl.DataFrame:
        """Everyone in the study, with their `group`, whether or not they did anything in the window."""
        groups = self.whole("participants").unique("participant", keep="first")
        named = [
            pl.LazyFrame(
                {"participant": self.study.participants if self.study else []}, {PAIR[0]: pl.String}
            ),
            groups.select("participant"),
            *(
                self.whole(table).select(participant=pl.col(end).unique())
                for table in ("contacts", "edges", "calls", "friendships", "reactions")
                for end in PAIR
            ),
        ]
        everyone = pl.concat(named).filter(~is_outsider(pl.col("participant"))).unique()
        return everyone.join(groups, on="participant", how="left").sort("participant").collect()

    def is_strong(self, min_rssi: float | None) -> pl.Expr:
        """Whether a sighting passes a threshold in dBm. If there is one, an unknown strength fails."""
        if min_rssi is None:
            return pl.col("participant").is_not_null()
        if not -150 <= min_rssi <= 20:
            raise MdfError(f"A signal threshold is in dBm, such as -80, and {min_rssi:g} is out of range.")
        if self.whole("contacts").drop_nulls("rssi").head(1).collect().is_empty():
            raise MdfError(f"{self.name} has no contact with a signal strength (rssi). Drop the threshold.")
        return (pl.col("rssi") >= min_rssi).fill_null(False)


def _as_table(frame: Source, zone: str | None) -> dict[str, pl.DataFrame]:
    cells = read_cells(frame)
    table = TABLES["contacts" if {"time", "timestamp", "datetime"} & {*cells.spellings} else "edges"]
    if "other" not in cells.spellings:
        raise MdfError("The frame has no column `other`. Name a pair's columns `participant` and `other`.")
    # An empty scan has no `other`.
    columns = [replace(c, required=False) if c.name == "other" else c for c in table.columns]
    rows = type_cells(cells, columns, conventions=Conventions(timezone=zone), strict=True).rows
    return {table.name: table.conform(rows).drop_nulls("other")}


def _instant(name: str, moment: Moment, zone: str | None) -> datetime | None:
    if moment is None:
        return None
    if not isinstance(moment, date):
        try:
            moment = datetime.fromisoformat(str(moment).strip())
        except ValueError:
            raise MdfError(
                f"Cannot read the {name} {moment!r}. Write it like 2024-03-31, 2024-03-31T08:00 or "
                "2024-03-31T08:00+02:00."
            ) from None
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if moment.tzinfo:
        return moment.astimezone(UTC)
    if not zone:
        raise MdfError(f"The {name} {moment} is in no known time zone. Add an offset, as in {moment}+00:00.")
    return Clock(zone).utc(pl.DataFrame({"wall": [moment]}), "wall").item()
