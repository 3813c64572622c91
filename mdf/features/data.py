"""A batch of participants' rows on the timeline: sorted, without repeats, and with when each sensor worked."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from mdf.features.sampling import listening, one_phone
from mdf.features.source import Source
from mdf.features.timeline import LANE, MINUTE, Integers, Spans, instant_of, position
from mdf.loading.validation import is_possible_time
from mdf.schema import SENSORS, TABLES

Result = TypeVar("Result")

PHONE = "phone"  # stands for every sensor together
SAMPLED = tuple(table.name for table in SENSORS if table.period and table.period <= 600)
LOGGED = ("display", "app_events", "calls", "sms", "multimedia", "bluetooth_connections", "contacts")
ONLINE = tuple(name for name in ("posts", "reactions") if name in TABLES)  # they need no phone
# These tables are derived from scans, which tell exactly when there could have been a row.
WITNESSES = {"app_events": ("running_apps",), "contacts": ("bluetooth_scans", "wifi_p2p_scans")}


class Data:
    """The rows of some participants. `at` is a row's position on the timeline, and `at // LANE` its owner."""

    hindsight = True  # whether tables that were derived from the whole study may be used

    def __init__(self, source: Source, participants: Sequence[str], tables: Collection[str] = ()) -> None:
        self.source, self.participants, self.clock = source, list(participants), source.clock
        self.tables = tables  # those that are asked about
        self._kept: dict[Any, Any] = {}

    def once(self, make: Callable[..., Result], *arguments: Any) -> Result:
        """`make(self, *arguments)`, worked out on the first call only."""
        if (key := (make, *arguments)) not in self._kept:
            self._kept[key] = make(self, *arguments)
        return self._kept[key]

    @property
    def who(self) -> pl.Expr:
        """The number of each row's `participant`."""
        return pl.col("participant").cast(pl.Enum(self.participants)).to_physical()

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` with the `participant` and `time` that `at` stands for."""
        codes = pl.Series(self.participants, dtype=pl.String).gather(rows["at"] // LANE)
        return rows.with_columns(participant=codes, time=instant_of(pl.col("at")))

    def load(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and, if anyone had several phones, each one's `rank` by rows."""
        schema = self.source.schema(table)
        device = ["device"] if "device" in schema else []
        rows = (
            self.source.read(table, ["participant", "time", *columns, *device], self.participants)
            .filter(is_possible_time(pl.col("time")))
            .select(position(self.who, pl.col("time")).alias("at"), *columns, *device)
            .collect()
        )
        if not rows["at"].is_sorted():
            rows = rows.sort("at")
        return _ranked(rows).drop("device") if device else rows

    def rows(self, table: str, *columns: str) -> pl.DataFrame:
        """A table's distinct rows. Those of a sampled one are from one phone at a time, and have an `end`."""
        schema = self.source.schema(table)
        rows = self.load(table, columns)
        if schema.period:
            is_single = schema.item is None or not columns
            if is_single:
                rows = _distinct(rows, [], columns)
            elif not self.source.study:  # a study holds no row twice
                rows = _distinct(rows, [schema.item] if schema.item in columns else columns, columns)
            return one_phone(rows, schema.period * 1000)
        return _distinct(rows, columns, ())

    def sensed(self, table: str) -> Spans:
        """When `table` was being recorded, so that no row means that nothing happened."""
        return self.once(Data._sensed, table)

    @cached_property
    def extent(self) -> Spans:
        """When anything is known of each participant."""
        others = filter(self.source.has, {*ONLINE, *self.tables} - {*SAMPLED, *LOGGED})
        return Spans.union(self.sensed(PHONE), *map(self._instants, others))

    def _sensed(self, table: str) -> Spans:
        if table == PHONE:
            sampled = map(self.sensed, filter(self.source.has, SAMPLED))
            return Spans.union(*sampled, *map(self._instants, filter(self.source.has, LOGGED)))
        if not self.source.has(table) and table not in WITNESSES:
            return Spans.union()
        if self.source.schema(table).period:
            rows = self.rows(table)
            return Spans.of(rows["at"].to_numpy(), rows["end"].to_numpy())
        instants = self._instants(table)
        scans = Spans.union(*map(self.sensed, WITNESSES.get(table, ())))
        log = listening(
            self.once(Data._times, table),
            Spans.union(self.extent if table in ONLINE else self.sensed(PHONE), instants),
        )
        return Spans.union(scans, instants, log.where(~np.isin(log.start // LANE, scans.start // LANE)))

    def _times(self, table: str) -> Integers:
        return self.load(table, ())["at"].unique(maintain_order=True).to_numpy()

    def _instants(self, table: str) -> Spans:
        """An event shows that the phone was on for that minute of the clock."""
        minute = (at := self.once(Data._times, table)) - at % LANE % MINUTE
        return Spans.of(minute, minute + MINUTE)


def _ranked(rows: pl.DataFrame) -> pl.DataFrame:
    at, device = pl.col("at"), pl.col("device")
    if not rows.select((device.ne_missing(device.shift()) & (at // LANE == at.shift() // LANE)).any()).item():
        return rows
    rows = rows.with_columns(who=at // LANE)
    ranks = (
        rows.group_by("who", "device")
        .len()
        .sort("len", "device", descending=[True, False])
        .select("who", "device", rank=pl.int_range(pl.len()).over("who"))
    )
    return rows.join(ranks, on=["who", "device"], nulls_equal=True, maintain_order="left").drop("who")


def _distinct(rows: pl.DataFrame, identity: Sequence[str], others: Sequence[str]) -> pl.DataFrame:
    """One row per instant, phone and `identity`. Of rows that disagree, the same wins in any order."""
    at = rows["at"].to_numpy()
    if (at[1:] > at[:-1]).all():
        return rows
    keys = ["at", *(["rank"] if "rank" in rows.columns else []), *identity]
    if keys == ["at"] and not others:
        return rows.filter(np.diff(at, prepend=-1) > 0)
    order = list(dict.fromkeys([*keys, *others]))
    is_new = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    return rows.sort(order, nulls_last=True).filter(is_new)
