"""The latest reading before a moment that is still known to hold. No later row has any effect."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np
import polars as pl

from mdf.features.context_sources import Frames, Logged
from mdf.schema import TABLES
from mdf.study.logs import Logs
from mdf.study.silence import LONGEST_REST, OUTAGE
from mdf.study.so_far import MEMORY, PAUSE_SLACK, SoFar
from mdf.study.study import Study
from mdf.study.styles import CHANGE, LONGEST_PERIOD, STATES, TIMER
from mdf.study.timeline import LANE, Integers, number_among, position

MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True, eq=False)
class Latest:
    """Looks up readings for positions `at`, whose lanes are those of `people`."""

    logged: Logged
    people: list[str]
    at: Integers
    strictly_before: bool

    def reach(self, table: str) -> int:
        """For how long a row of this table may outlast a silence, at most."""
        declared = Logs(self.logged, self.people).declared(table)
        styles = {style for person in self.people for style in declared.get(person, {None: ""}).values()}
        if not TABLES[table].period or styles <= {TIMER}:
            return 0
        return LONGEST_REST if table in STATES or CHANGE in styles else int(PAUSE_SLACK * LONGEST_PERIOD)

    def rows(self, table: str, times: Integers, tolerance: timedelta, by_style: bool = True) -> pl.Series:
        """For each moment, the last of a table's sorted `times` that holds then, or null.

        A row holds for `tolerance` or, `by_style`, for longer in a log on change, on movement or in bursts.
        A state that is not sampled does not outlast an outage.
        """
        row = np.searchsorted(times, self.at, "left" if self.strictly_before else "right") - 1
        taken = np.append(times, -LANE)[row]
        age = self.at - taken
        is_late = age > tolerance // MILLISECOND
        may_hold = is_late & (age <= self.reach(table)) if by_style and is_late.any() else is_late & False
        is_state = by_style and not TABLES[table].period
        doubtful = np.flatnonzero(may_hold | (is_state & ~is_late & (age >= OUTAGE)))
        if len(doubtful):
            is_late[doubtful] = ~self._holds(table, taken[doubtful], self.at[doubtful], is_state)
        return pl.Series(row).cast(pl.UInt32, strict=False).set(pl.Series(is_late), None)

    def _holds(self, table: str, taken: Integers, at: Integers, is_state: bool) -> np.ndarray:
        holds = np.full(len(at), True) if is_state else at - taken <= self._past.holds_for(table, taken)
        if (holds & (at - taken >= OUTAGE)).any():
            holds &= self._past.off().next_start(taken) > at
        return holds

    @cached_property
    def _past(self) -> SoFar:
        first, last = int((self.at % LANE).min()) - LONGEST_REST - MEMORY, int((self.at % LANE).max())
        return SoFar(replace(self.logged, first=max(first, 0), last=last), self.people)


def with_latest(
    readings: Study | Frames, table: str, moments: pl.DataFrame, rows: pl.DataFrame, tolerance: timedelta
) -> pl.DataFrame:
    """`moments` with the columns of the last of `rows` strictly before each, where that still holds.

    Both have `participant` and `time`. `rows` stand for those of `table`. Of equal times the last counts.
    """
    people = moments["participant"].unique().sort().to_list()
    placed = position(number_among(people), pl.col("time")).alias("_at")
    rows = rows.filter(pl.col("participant").is_in(people)).with_columns(placed)
    rows = rows if rows["_at"].is_sorted() else rows.sort("_at", maintain_order=True)
    at, times = moments.select(placed).to_series().to_numpy(), rows.drop_in_place("_at").to_numpy()
    found = Latest(Logged(readings), people, at, strictly_before=True).rows(table, times, tolerance)
    return moments.hstack(rows.drop("participant", "time")[found])
