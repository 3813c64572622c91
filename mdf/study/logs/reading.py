"""Reading tables onto the timeline, with a lane for each participant and their phones told apart."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl

from mdf.schema import Table
from mdf.study.timeline import LANE, Integers, gathered, number_among

Result = TypeVar("Result")


class TableSource(Protocol):
    """Where logs are read from."""

    def has(self, table: str) -> bool: ...

    def schema(self, table: str) -> Table: ...

    def read(self, table: str, columns: Sequence[str], participants: Collection[str]) -> pl.LazyFrame: ...

    def declared_styles(self, table: str) -> pl.DataFrame:
        """`participant`, `device` and `style`, where a source or a user named it."""


class LogReader:
    """The rows of some participants. `at` is a row's position on the timeline, and `at // LANE` its owner."""

    def __init__(self, source: TableSource, participants: Sequence[str]) -> None:
        self.source, self.participants = source, list(participants)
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

    def load(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and, if anyone had several phones, each one's `rank` by rows."""
        return self.ranked(table, columns).drop("device", strict=False)

    def ranked(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """`load`, with `device` beside `rank`."""
        return _ranked(self.read(table, tuple(columns)))

    def read(self, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
        """Sorted `at` and `columns`; and `device`, if anyone had several phones."""
        device = ["device"] if "device" in self.source.schema(table) else []
        runs = self.runs(table)
        # A huge participant comes alone, and so needs no column of codes.
        owner = ["participant"] if len(self.participants) > 1 and runs is None else []
        rows = self.source.read(table, [*owner, "time", *columns, *device], self.participants).collect()
        at = rows.drop_in_place("time").dt.epoch("ms").to_numpy().clip(0, LANE - 1)
        if len(self.participants) > 1:
            runs = rows.drop_in_place("participant").rle().struct.unnest() if runs is None else runs
            lanes = runs.rename({"value": "participant"}).select(self.who.cast(pl.Int64) * LANE)
            at += np.repeat(lanes.to_series().to_numpy(), runs["len"].to_numpy())
        rows = pl.DataFrame({"at": at}).hstack(rows.get_columns())
        if not rows["at"].is_sorted():
            rows = rows.sort("at")
        self._kept[LogReader.last_row, table] = self.last(rows["at"].to_numpy())
        return _with_devices_coded(rows) if device else rows

    def runs(self, table: str) -> pl.DataFrame | None:
        """The `value` and `len` of each run of one participant's rows, if that is known without reading."""
        return None

    def times(self, table: str) -> Integers:
        """The distinct instants of a table's rows."""
        at = self.read(table, ())["at"].to_numpy()
        return at if (at[1:] > at[:-1]).all() else at[np.diff(at, prepend=-1) > 0]

    def last_row(self, table: str) -> Integers:
        """`last` of a table's rows."""
        if (LogReader.last_row, table) not in self._kept:  # any reading of the table leaves it there
            self.read(table, ())
        return self._kept[LogReader.last_row, table]

    def last(self, at: Integers) -> Integers:
        """Per participant, the last of some sorted positions; an earlier lane's if they have none."""
        return np.r_[0, at][np.searchsorted(at, np.arange(1, len(self.participants) + 1) * LANE)]

    def phones_in(self, own: pl.DataFrame) -> dict[int, tuple[str, str | None]]:
        """For each lane that has rows, their participant and device."""
        bounds = np.searchsorted(own["at"].to_numpy(), np.arange(len(self.participants) + 1) * LANE)
        lanes = np.flatnonzero(np.diff(bounds))
        devices = own["device"][bounds[lanes]] if "device" in own.columns else [None] * len(lanes)
        return {
            who: (self.participants[who], device) for who, device in zip(lanes.tolist(), devices, strict=True)
        }


def phones(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Everyone's first phone, then everyone's second, and so on."""
    if "rank" not in rows.columns or rows.is_empty():
        return iter([rows])
    ranks = rows["rank"].to_numpy()
    firsts = np.r_[0, np.flatnonzero(ranks[1:] != ranks[:-1]) + 1]
    lengths, ranks = np.diff(firsts, append=rows.height), ranks[firsts]
    return (gathered(rows, firsts[ranks == rank], lengths[ranks == rank]) for rank in np.unique(ranks))


def merged(each: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames that are sorted by `at`, as one. Phones mostly take turns, so rows move in long runs."""
    rows = pl.concat(each)
    order = np.argsort(rows["at"].to_numpy(), kind="stable")
    firsts = np.flatnonzero(np.diff(order, prepend=-2) != 1)
    return gathered(rows, order[firsts], np.diff(firsts, append=len(order))).rechunk()


def _device_runs(rows: pl.DataFrame) -> Integers:
    """The first row of each run of one participant and phone."""
    at, phone = rows["at"].to_numpy(), rows["device"]
    if not len(at):
        return at
    people = np.searchsorted(at, np.arange(at[-1] // LANE + 1) * LANE)
    if phone.dtype == pl.String:
        return np.union1d(people, phone.rle().struct.field("len").to_numpy().cumsum(dtype=np.int64)[:-1])
    codes = phone.to_physical()
    return np.union1d(people, codes.ne_missing(codes.shift()).arg_true().to_numpy())


def _with_devices_coded(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with no `device` if nobody had several; or else as a category, which is quick to copy."""
    if not rows["device"].count():
        return rows.drop("device")
    firsts = _device_runs(rows)
    if np.diff(rows["at"].to_numpy()[firsts] // LANE).all():
        return rows.drop("device")
    names = rows.drop_in_place("device").gather(firsts).cast(pl.Categorical)
    run = np.repeat(np.arange(len(firsts), dtype=np.uint32), np.diff(firsts, append=rows.height))
    return rows.rechunk().hstack([names[pl.Series(run)]])


def _ranked(rows: pl.DataFrame) -> pl.DataFrame:
    if "device" not in rows.columns:
        return rows
    firsts, own = _device_runs(rows), ("who", "device")
    lengths, who = np.diff(firsts, append=rows.height), rows["at"].to_numpy()[firsts] // LANE
    runs = pl.DataFrame({"device": rows["device"][firsts].cast(pl.String), "who": who, "length": lengths})
    ranks = (
        runs.group_by(own)
        .agg(pl.sum("length"))
        .sort("length", "device", descending=[True, False])
        .select(*own, rank=pl.int_range(pl.len()).over("who"))
    )
    rank = runs.join(ranks, on=own, nulls_equal=True, maintain_order="left")["rank"]
    return rows.hstack([pl.Series("rank", np.repeat(rank.to_numpy(), lengths))])


def distinct(rows: pl.DataFrame, identity: Sequence[str], others: Sequence[str]) -> pl.DataFrame:
    """One row per instant, phone and `identity`. Of rows that disagree, the same wins in any order."""
    at = rows["at"].to_numpy()
    if (at[1:] > at[:-1]).all():
        return rows
    keys = ["at", *(["rank"] if "rank" in rows.columns else []), *identity]
    if not identity and not others:
        is_first = np.diff(at, prepend=-1) > 0
        if "rank" not in keys or (is_first[1:] | (np.diff(rows["rank"].to_numpy()) == 0)).all():
            return rows.filter(is_first)
    order = list(dict.fromkeys([*keys, *others]))
    is_new = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    return rows.sort(order, nulls_last=True).filter(is_new)
