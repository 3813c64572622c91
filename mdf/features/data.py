"""A batch of participants' rows on the timeline: sorted, without repeats, and when each sensor worked."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.units import MINUTE_MS
from mdf.features.source import Source
from mdf.study.logs.hindsight import SAMPLED, Logs
from mdf.study.logs.silence import TOGETHER, between_changes, listening
from mdf.study.timeline import LANE, Spans, instant_of

PHONE = "phone"  # stands for every sensor together
SAMPLERS = "samplers"  # and for those that sample on a timer
LOGGED = ("display", "app_events", "calls", "sms", "multimedia", "bluetooth_connections", "contacts")
ONLINE = ("posts", "reactions")  # they need no phone
# These tables are derived from scans, which tell exactly when there could have been a row.
WITNESSES = {"app_events": ("running_apps",), "contacts": ("bluetooth_scans", "wifi_p2p_scans")}


class Data(Logs):
    """The logs of some participants, with when each was being recorded."""

    source: Source

    def __init__(self, source: Source, participants: Sequence[str], tables: Collection[str] = ()) -> None:
        super().__init__(source, participants)
        self.clock, self.in_memory = source.clock, not source.study
        self.tables = tables  # those that are asked about

    def runs(self, table: str) -> pl.DataFrame | None:
        return self.source.runs(table, self.participants) if table in self.source.frames else None

    def named(self, rows: pl.DataFrame, dtype: Any = pl.String) -> pl.DataFrame:
        """`rows` with the `participant` and `time` that `at` stands for."""
        codes = pl.Series(self.participants, dtype=dtype).gather(rows["at"] // LANE)
        return rows.with_columns(participant=codes, time=instant_of(pl.col("at")))

    def sensed(self, table: str, tails: bool = True) -> Spans:
        """When `table` was being recorded, so that no row means that nothing happened.

        A tail is the period after the last sample before a gap. It counts as covered, but proves nothing.
        """
        return self.once(Data._sensed, table, tails)

    def extent(self) -> Spans:
        """When anything is known of each participant."""
        return Spans.union(self.sensed(SAMPLERS, tails=False), *self._records())

    def outline(self) -> Spans:
        """`extent`, but for gaps under a month. It spares a study's sampled tables one reading."""
        return Spans.union(*map(self._months, filter(self.source.has, SAMPLED)), *self._records())

    def _records(self) -> Iterator[Spans]:
        tables = {*LOGGED, *ONLINE, *self.tables} - {*SAMPLED}
        return (self._instants(table, tails=False) for table in filter(self.source.has, tables))

    def _months(self, table: str) -> Spans:
        if not self.source.study:
            return between_changes(self.read(table, ())["at"].to_numpy())
        parts = self.source.study.manifest.parts[table]
        edges = [
            (who * LANE + max(part.first, 0), who * LANE + max(part.last, 0) + 1)
            for who, participant in enumerate(self.participants)
            for part in parts.get(participant, {}).values()
            if part.first is not None and part.last is not None
        ]
        return Spans.of(*np.array(edges, dtype=np.int64).reshape(-1, 2).T)

    def _sensed(self, table: str, tails: bool) -> Spans:
        if table == SAMPLERS:
            return Spans.union(*(self.sampled(name)[tails] for name in filter(self.source.has, SAMPLED)))
        if table == "location":  # its rows show that the phone was on, but only usable ones show where
            from mdf.features.whereabouts import covered

            return covered(self, tails)
        if table == PHONE:
            logs = (self._instants(name, tails) for name in filter(self.source.has, LOGGED))
            return Spans.union(self.sensed(SAMPLERS, tails), self._between_changes("display", tails), *logs)
        scans = Spans.union(*(self.sensed(name, tails) for name in WITNESSES.get(table, ())))
        if not self.source.has(table):
            return scans
        if self.source.schema(table).period:
            return self.sampled(table)[tails]
        phone = self.sensed(PHONE, tails)
        if table not in LOGGED:
            phone = Spans.union(phone, self._instants(table, tails))
        log = listening(self.once(Logs.times, table), phone, MINUTE_MS if tails else 1)
        if table == "bluetooth_connections":
            log = Spans.union(log, self._between_changes(table, tails))
        if not len(scans.start):
            return log
        unscanned = log.where(~np.isin(log.start // LANE, scans.start // LANE))
        return Spans.union(scans, self._instants(table, tails), unscanned)

    def _between_changes(self, table: str, tails: bool) -> Spans:
        held = self.held(table)
        if tails or not len(held.start) or not len((off := self.off()).start):
            return held
        proven = self.sensed(SAMPLERS, tails=False)  # an outage is dated from the end of the timers' tails
        since = np.r_[0, proven.end][np.searchsorted(proven.end, off.start, "right")]
        return held - Spans.of(np.maximum(since, off.start - TOGETHER), off.start)

    def _instants(self, table: str, tails: bool) -> Spans:
        """An event shows that the phone was on; with `tails`, for that whole minute of the clock."""
        at = self.once(Logs.times, table)
        start = at - (at & (LANE - 1)) % MINUTE_MS if tails else at
        return Spans.of(start, start + (MINUTE_MS if tails else 1))
