"""What graphs are made from: a study or a user's frame, seen through a window of time."""

from copy import copy
from dataclasses import replace
from datetime import UTC, date, datetime, time
from typing import TypeAlias

import polars as pl

from mdf._utils.arguments import WrongTypeError
from mdf._utils.errors import MdfError
from mdf.features.app_categories import task_events
from mdf.inputs import (
    Columns,
    Frame,
    FrameInput,
    Input,
    StudyInput,
    id_type_of,
    is_frame,
    is_study,
    to_polars,
    with_id_type,
)
from mdf.inputs.frames import check_columns, column_for, zone_of
from mdf.readers.csv.cells import read_cells
from mdf.readers.csv.table import Conventions, parse_cells
from mdf.schema import TABLES
from mdf.schema.online import is_outsider
from mdf.study.clock import Clock, zone_named
from mdf.study.study import StudyLike

StudyOrFrame: TypeAlias = "StudyLike | Frame"
Moment: TypeAlias = str | date | datetime | None

PAIR = ["participant", "other"]
# (a, b) and (b, a) are one pair, which is named in the order of the codes.
UNORDERED = {"participant": pl.min_horizontal(PAIR), "other": pl.max_horizontal(PAIR)}
IS_TIE = (pl.col("other") != pl.col("participant")) & ~is_outsider(pl.col("other"))  # of two participants


class WindowedInput:
    """The tables of a study, or the one table that a frame stands for, from `start` until before `end`.

    A frame with a `time` column is `contacts`, and any other is `edges`.
    """

    def __init__(
        self,
        data: StudyOrFrame,
        start: Moment = None,
        end: Moment = None,
        timezone: str | None = None,
        columns: Columns = None,
    ) -> None:
        zone = zone_named(timezone) if timezone else None
        if is_study(data):
            check_columns(columns, (), [])
            self.source: Input = StudyInput(data)
        else:
            self.source = _open_frame(data, columns, zone)
        self.study = self.source.study
        zone = zone or (self.study.timezone if self.study else self.source.clock.zone)
        self.name = str(self.study.path) if self.study else "The frame"
        self.start, self.end = _instant("start", start, zone), _instant("end", end, zone)
        if self.start and self.end and self.start >= self.end:
            raise MdfError(
                f"The window from {start} to {end} is empty. Its end is the first moment left out, so give "
                "a later one: for a single day, the next day."
            )
        self._events: dict[str, pl.DataFrame] = {}
        self._keeps_events = False

    def until(self, end: datetime) -> "WindowedInput":
        """The same data with another end. All such windows share one reading of their `events`."""
        window = copy(self)
        window.end, window._keeps_events = end, True
        return window

    def events(self, table: str) -> pl.LazyFrame:
        """The calls, reactions or app uses before the window's end."""
        if table in self._events:
            rows = self._events[table].lazy()
        elif table == "app_events" and self.study:  # without launchers, which everyone would share
            rows = task_events(self.study).select("time", pl.col("participant", "app").cast(pl.Categorical))
        else:
            rows = self.source.table(table)
        if self._keeps_events and table not in self._events:
            self._events[table] = rows.collect(engine="streaming")
            rows = self._events[table].lazy()
        return rows.filter(self.has_not_ended)

    def so_far(self, table: str, participants: list[str] | None = None) -> pl.LazyFrame:
        """A table's rows before the window's end, including those before its start."""
        return self.source.table(table, participants).filter(self.has_not_ended)

    @property
    def has_begun(self) -> pl.Expr:
        """Whether an event is at or after the window's start."""
        return pl.col("time") >= self.start if self.start else pl.col("time").is_not_null()

    @property
    def has_not_ended(self) -> pl.Expr:
        """Whether an event is before the window's end."""
        return pl.col("time") < self.end if self.end else pl.col("time").is_not_null()

    def has_rows(self, table: str) -> bool:
        """Whether a table has any row, at any time."""
        return not self.source.table(table).head(1).collect().is_empty()

    def batches(self, table: str) -> list[list[str] | None]:
        """At least one batch of participants whose rows fit in memory. None stands for everyone."""
        return [*(self.study.batches(table) if self.study else ())] or [None]

    def people(self) -> pl.DataFrame:
        """Everyone in the data, with their `group`, whether or not they did anything in the window."""
        groups = self.source.table("participants").unique("participant", keep="first")
        with_data = pl.LazyFrame({"participant": self.source.participants}, {"participant": pl.String})
        in_ties = (
            self.source.table(table).select(participant=pl.col(side).unique())
            for table in ("contacts", "edges", "calls", "friendships", "reactions")
            for side in PAIR
        )
        named = pl.concat([with_data, groups.select("participant"), *in_ties])
        everyone = named.filter(~is_outsider(pl.col("participant"))).unique()
        return everyone.join(groups, on="participant", how="left").sort("participant").collect()

    def is_strong(self, min_rssi: float | None) -> pl.Expr:
        """Whether a sighting passes a threshold in dBm. If there is one, an unknown strength fails."""
        if min_rssi is None:
            return pl.col("participant").is_not_null()
        if not -150 <= min_rssi <= 20:
            raise MdfError(f"A signal threshold is in dBm, such as -80, and {min_rssi:g} is out of range.")
        if self.source.table("contacts").drop_nulls("rssi").head(1).collect().is_empty():
            raise MdfError(f"{self.name} has no contact with a signal strength (rssi). Drop the threshold.")
        return (pl.col("rssi") >= min_rssi).fill_null(False)

    def restore_pairs(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows in order of their pairs, with ids in the user's own type. Numbers are ordered as numbers."""
        rows = with_id_type(rows, self.source.id_type, PAIR)
        if not rows.schema["participant"].is_numeric():
            return rows
        return rows.with_columns(**UNORDERED).sort(PAIR, maintain_order=True)


def _open_frame(data: StudyOrFrame, columns: Columns, zone: str | None) -> FrameInput:
    if not is_frame(data):
        raise WrongTypeError(f"The argument data takes a study or a frame, not this {type(data).__name__}.")
    given = to_polars(data, {*TABLES["contacts"].names, *TABLES["edges"].names}, columns)
    table = TABLES["contacts" if column_for("time", given.columns) else "edges"]
    if missing := [side for side in PAIR if not column_for(side, given.columns)]:
        raise MdfError(
            f"The frame has no column `{missing[0]}`. Name a pair's columns `participant` and `other`, or "
            "map them, as in columns={'participant': 'a', 'other': 'b'}."
        )
    # An empty scan has no `other`.
    wanted = [replace(c, required=False) if c.name == "other" else c for c in table.columns]
    rows = parse_cells(read_cells(given), wanted, conventions=Conventions(zone), strict=True).rows
    opened = FrameInput({table.name: table.conform(rows).drop_nulls("other")}, zone or zone_of([given]))
    opened.id_type = id_type_of([given], PAIR)
    return opened


def _instant(name: str, moment: Moment, zone: str | None) -> datetime | None:
    """The window's start or end in UTC. One that has no offset is local time in `zone`."""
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
