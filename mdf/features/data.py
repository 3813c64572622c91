"""A batch of participants' rows on the timeline: sorted, without repeats, and when each sensor worked."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl

from mdf.features.sampling import listening, one_phone, sampled_spans
from mdf.features.source import Source
from mdf.features.timeline import LANE, Integers, Spans, instant_of, number_among
from mdf.schema import SENSORS
from mdf.units import MINUTE_MS

Result = TypeVar("Result")

PHONE = "phone"  # stands for every sensor together
SAMPLERS = "samplers"  # and for those that sample on a timer
SAMPLED = tuple(table.name for table in SENSORS if table.period and table.period <= 600)
LOGGED = ("display", "app_events", "calls", "sms", "multimedia", "bluetooth_connections", "contacts")
ONLINE = ("posts", "reactions")  # they need no phone
# These tables are derived from scans, which tell exactly when there could have been a row.
WITNESSES = {"app_events": ("running_apps",), "contacts": ("bluetooth_scans", "wifi_p2p_scans")}


class Data:
    """The rows of some participants. `at` is a row's position on the timeline, and `at // LANE` its owner."""

    # Where the future is hidden: per participant, the position of the present.
    horizon: Integers | None = None

    def __init__(self, source: Source, participants: Sequence[str], tables: Collection[str] = ()) -> None:
        self.source, self.participants, self.clock = source, list(participants), source.clock
        self.tables = tables  # those that are asked about
        self._kept: dict[Any, Any] = {}

    def once(self, make: Callable[..., Result], *arguments: Any) -> Result:
        """`make(self, *arguments)`, worked out on the first call only."""
        if (key := (make, *arguments)) not in self._kept:
            self._kept[key] = make(self, *arguments)
        return self._kept[key]

    def forget_rows(self) -> None:
        self._kept = {key: kept for key, kept in self._kept.items() if not isinstance(kept, pl.DataFrame)}

    @property
    def who(self) -> pl.Expr:
        return number_among(self.participants)

    def named(self, rows: pl.DataFrame, dtype: Any = pl.String) -> pl.DataFrame:
        """`rows` with the `participant` and `time` that `at` stands for."""
        codes = pl.Series(self.participants, dtype=dtype).gather(rows["at"] // LANE)
        return rows.with_columns(participant=codes, time=instant_of(pl.col("at")))

    def load(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and, if anyone had several phones, each one's `rank` by rows."""
        return _ranked(self.read(table, tuple(columns)))

    def read(self, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and `device`, if anyone had several phones."""
        device = ["device"] if "device" in self.source.schema(table) else []
        owner = ["participant"] if len(self.participants) > 1 else []  # a huge participant comes alone
        rows = self.source.read(table, [*owner, "time", *columns, *device], self.participants).collect()
        at = rows.drop_in_place("time").dt.epoch("ms").to_numpy().clip(0, LANE - 1)
        if owner:
            runs = rows.drop_in_place("participant").rle().struct.unnest().rename({"value": "participant"})
            lanes = runs.select(self.who.cast(pl.Int64) * LANE).to_series().to_numpy()
            at += np.repeat(lanes, runs["len"].to_numpy())
        rows = pl.DataFrame({"at": at}).hstack(rows.get_columns())
        if not rows["at"].is_sorted():
            rows = rows.sort("at")
        if not device or not rows["device"].count():
            return rows.drop(device)
        owners = rows["at"].to_numpy()[_device_runs(rows)] // LANE
        return rows.drop(device) if np.diff(owners).all() else rows

    def rows(self, table: str, *columns: str) -> pl.DataFrame:
        """A table's distinct rows. Those of a sampled one are from one phone at a time, and have an `end`."""
        schema = self.source.schema(table)
        rows = self.load(table, columns)
        if not schema.period:
            return _distinct(rows.drop("rank", strict=False), columns, ())
        if schema.item is None or not columns:
            rows = _distinct(rows, [], columns)
        elif not self.source.study:  # a study holds no row twice
            rows = _distinct(rows, [schema.item] if schema.item in columns else columns, columns)
        rows = one_phone(rows, schema.period * 1000)
        if (key := (Data._sampled, table)) not in self._kept:  # saves reading the table again for coverage
            self._kept[key] = sampled_spans(rows["at"].to_numpy(), rows["end"].to_numpy())
        return rows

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
            return self._instants(table, tails=False)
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
            return Spans.union(*(self.sensed(name, tails) for name in SAMPLED))
        if table == PHONE:
            logs = (self._instants(name, tails) for name in filter(self.source.has, LOGGED))
            return Spans.union(self.sensed(SAMPLERS, tails), *logs)
        scans = Spans.union(*(self.sensed(name, tails) for name in WITNESSES.get(table, ())))
        if not self.source.has(table):
            return scans
        if self.source.schema(table).period:
            return self.once(Data._sampled, table)[tails]
        phone = self.sensed(PHONE, tails)
        if table not in LOGGED:
            phone = Spans.union(phone, self._instants(table, tails))
        log = listening(self.once(Data._times, table), phone, MINUTE_MS if tails else 1)
        if not len(scans.start):
            return log
        unscanned = log.where(~np.isin(log.start // LANE, scans.start // LANE))
        return Spans.union(scans, self._instants(table, tails), unscanned)

    def _sampled(self, table: str) -> tuple[Spans, Spans]:
        self.rows(table)
        return self._kept[Data._sampled, table]

    def _times(self, table: str) -> Integers:
        at = self.load(table, ())["at"].to_numpy()
        return at if (at[1:] > at[:-1]).all() else at[np.diff(at, prepend=-1) > 0]

    def _instants(self, table: str, tails: bool) -> Spans:
        """An event shows that the phone was on; with `tails`, for that whole minute of the clock."""
        at = self.once(Data._times, table)
        start = at - (at & (LANE - 1)) % MINUTE_MS if tails else at
        return Spans.of(start, start + (MINUTE_MS if tails else 1))


def _device_runs(rows: pl.DataFrame) -> Integers:
    """The first row of each run of one participant and phone."""
    at, phone = rows["at"].to_numpy(), rows["device"]
    if not len(at):
        return at
    people = np.searchsorted(at, np.arange(at[-1] // LANE + 1) * LANE)
    return np.union1d(people, phone.ne_missing(phone.shift()).arg_true().to_numpy())


def _ranked(rows: pl.DataFrame) -> pl.DataFrame:
    if "device" not in rows.columns:
        return rows
    firsts, own = _device_runs(rows), ("who", "device")
    lengths = np.diff(firsts, append=rows.height)
    runs = rows[firsts].select("device", who=pl.col("at") // LANE, length=lengths)
    ranks = (
        runs.group_by(own)
        .agg(pl.sum("length"))
        .sort("length", "device", descending=[True, False])
        .select(*own, rank=pl.int_range(pl.len()).over("who"))
    )
    rank = runs.join(ranks, on=own, nulls_equal=True, maintain_order="left")["rank"]
    return rows.drop("device").with_columns(rank=np.repeat(rank.to_numpy(), lengths))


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
