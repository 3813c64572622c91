"""A batch of participants' rows on the timeline: sorted, without repeats, and when each sensor worked."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl

from mdf.features.sampling import listening, one_phone, sampled_spans
from mdf.features.source import Source
from mdf.features.timeline import LANE, Integers, Spans, instant_of, position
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

    horizon: Integers | None = (
        None  # where the future is hidden: per participant, the position of the present
    )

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
        """The number of each row's `participant`."""
        return pl.col("participant").cast(pl.Enum(self.participants)).to_physical()

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` with the `participant` and `time` that `at` stands for."""
        codes = pl.Series(self.participants, dtype=pl.String).gather(rows["at"] // LANE)
        return rows.with_columns(participant=codes, time=instant_of(pl.col("at")))

    def load(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and, if anyone had several phones, each one's `rank` by rows."""
        return ranked(self.read(table, tuple(columns)))

    def read(self, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and `device`, if anyone had several phones."""
        device = ["device"] if "device" in self.source.schema(table) else []
        rows = self.source.read(
            table, ["participant", "time", *columns, *device], self.participants
        ).collect()
        runs = rows["participant"].rle().struct.unnest().rename({"value": "participant"})
        who = pl.lit(
            pl.Series(np.repeat(runs.select(self.who).to_series().to_numpy(), runs["len"].to_numpy()))
        )
        rows = rows.select(position(who, pl.col("time")).alias("at"), *columns, *device)
        if not rows["at"].is_sorted():
            rows = rows.sort("at")
        if not device or not rows["device"].count():
            return rows.drop(device)
        at, phone = pl.col("at"), pl.col("device")
        switches = phone.ne_missing(phone.shift()) & (at // LANE == at.shift() // LANE)
        return rows if rows.select(switches.any()).item() else rows.drop("device")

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

    def extent(self, tails: bool = False) -> Spans:
        """When anything is known of each participant."""
        others = filter(self.source.has, {*ONLINE, *self.tables} - {*SAMPLED, *LOGGED})
        return Spans.union(self.sensed(PHONE, tails), *(self._instants(table, tails) for table in others))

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


def ranked(rows: pl.DataFrame) -> pl.DataFrame:
    if "device" not in rows.columns:
        return rows
    at, phone, own = pl.col("at"), pl.col("device"), ("who", "device")
    is_new = phone.ne_missing(phone.shift()) | (at // LANE).ne_missing(at.shift() // LANE)
    firsts = rows.select(is_new).to_series().arg_true()
    lengths = (firsts.shift(-1, fill_value=rows.height) - firsts).cast(pl.Int64).to_numpy()
    runs = rows[firsts].select("device", who=at // LANE, length=lengths)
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
