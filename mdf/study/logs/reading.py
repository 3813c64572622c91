"""Reading a batch of participants' tables onto the timeline, with each participant's phones told apart."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl

from mdf.schema import Table
from mdf.study.timeline import Integers, Timeline, gathered, number_among

Result = TypeVar("Result")


class TableSource(Protocol):
    """Where logs are read from: a study, or a caller's frames."""

    def has(self, table: str) -> bool: ...

    def schema(self, table: str) -> Table: ...

    def read(self, table: str, columns: Sequence[str], participants: Collection[str]) -> pl.LazyFrame: ...

    def declared_styles(self, table: str) -> pl.DataFrame:
        """`participant`, `device` and `style`, where a source or a user named the style."""


class LogReader:
    """Reads the rows of some participants, sorted by their position `at` on the timeline.

    A participant's `person` on the timeline is their index in `participants`.
    """

    def __init__(self, source: TableSource, participants: Sequence[str]) -> None:
        self.source, self.participants = source, list(participants)
        self._cache: dict[Any, Any] = {}

    @property
    def people(self) -> int:
        """How many participants there are."""
        return len(self.participants)

    @property
    def person(self) -> pl.Expr:
        """The number of each row's `participant`."""
        return number_among(self.participants)

    def position_of(self, column: str) -> pl.Expr:
        """The positions of a Datetime column, in rows that also have `participant`."""
        return Timeline.of_datetime(self.person, pl.col(column))

    def once(self, make: Callable[..., Result], *arguments: Any) -> Result:
        """The result of `make(self, *arguments)`, which is worked out on the first call only."""
        key = (make, *arguments)
        if key not in self._cache:
            self._cache[key] = make(self, *arguments)
        return self._cache[key]

    def forget_rows(self) -> None:
        """Free the frames that `once` keeps. Its other results are small."""
        self._cache = {key: kept for key, kept in self._cache.items() if not isinstance(kept, pl.DataFrame)}

    def read(self, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
        """Sorted `at` and `columns`, and `device` if anyone had several phones."""
        device = ["device"] if "device" in self.source.schema(table) else []
        runs = self.runs(table)
        # A huge participant comes in a batch alone, and so needs no column of codes.
        owner = ["participant"] if self.people > 1 and runs is None else []
        rows = self.source.read(table, [*owner, "time", *columns, *device], self.participants).collect()
        at = rows.drop_in_place("time").dt.epoch("ms").to_numpy().clip(0, Timeline.LAST_TIME)
        if self.people > 1:
            runs = rows.drop_in_place("participant").rle().struct.unnest() if runs is None else runs
            person = runs.rename({"value": "participant"}).select(self.person.cast(pl.Int64)).to_series()
            at += np.repeat(Timeline.position(person.to_numpy(), 0), runs["len"].to_numpy())
        rows = pl.DataFrame({"at": at}).hstack(rows.get_columns())
        if not rows["at"].is_sorted():
            rows = rows.sort("at")
        self._cache[LogReader.last_row, table] = self.last_of_each(rows["at"].to_numpy())
        return _with_devices_coded(rows) if device else rows

    def ranked(self, table: str, columns: Sequence[str]) -> pl.DataFrame:
        """As `read`, with a `rank` beside any `device`. A participant's phone with most rows has rank 0."""
        return _with_ranks(self.read(table, tuple(columns)))

    def runs(self, table: str) -> pl.DataFrame | None:
        """The `value` and `len` of each run of one participant's rows, if that is known without reading."""
        return None

    def times(self, table: str) -> Integers:
        """The distinct positions of a table's rows."""
        at = self.read(table, ())["at"].to_numpy()
        return at if (at[1:] > at[:-1]).all() else at[np.diff(at, prepend=-1) > 0]

    def last_row(self, table: str) -> Integers:
        """The position of each person's last row in a table, as `last_of_each` gives it."""
        if (LogReader.last_row, table) not in self._cache:  # any reading of the table leaves it there
            self.read(table, ())
        return self._cache[LogReader.last_row, table]

    def last_of_each(self, at: Integers) -> Integers:
        """Each person's last of some sorted positions. Someone with none gets an earlier person's, or 0."""
        return np.r_[0, at][Timeline.bounds(at, self.people)[1:]]

    def phones_in(self, rows: pl.DataFrame) -> dict[int, tuple[str, str | None]]:
        """The participant and device of each person who has any `rows`, which are of one phone each."""
        bounds = Timeline.bounds(rows["at"].to_numpy(), self.people)
        present = np.flatnonzero(np.diff(bounds))
        devices = rows["device"][bounds[present]] if "device" in rows.columns else [None] * len(present)
        return {
            person: (self.participants[person], device)
            for person, device in zip(present.tolist(), devices, strict=True)
        }


def by_phone(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Split ranked rows into those of everyone's first phone, those of everyone's second, and so on."""
    if "rank" not in rows.columns or rows.is_empty():
        return iter([rows])
    ranks = rows["rank"].to_numpy()
    firsts = np.r_[0, np.flatnonzero(ranks[1:] != ranks[:-1]) + 1]
    lengths, ranks = np.diff(firsts, append=rows.height), ranks[firsts]
    return (gathered(rows, firsts[ranks == rank], lengths[ranks == rank]) for rank in np.unique(ranks))


def merged(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Merge frames that are each sorted by `at`. Phones mostly take turns, so rows move in long runs."""
    rows = pl.concat(frames)
    order = np.argsort(rows["at"].to_numpy(), kind="stable")
    firsts = np.flatnonzero(np.diff(order, prepend=-2) != 1)
    return gathered(rows, order[firsts], np.diff(firsts, append=len(order))).rechunk()


def without_repeats(
    rows: pl.DataFrame, identity: Sequence[str] = (), values: Sequence[str] = ()
) -> pl.DataFrame:
    """Keep one row for each instant, phone and value of the `identity` columns.

    Of rows that disagree in their other `values`, the same one wins in whatever order they come.
    """
    at = rows["at"].to_numpy()
    if (at[1:] > at[:-1]).all():
        return rows
    keys = ["at", *(["rank"] if "rank" in rows.columns else []), *identity]
    if not identity and not values:  # unless two phones share an instant, this needs no sorting
        is_first = np.diff(at, prepend=-1) > 0
        if "rank" not in keys or (is_first[1:] | (np.diff(rows["rank"].to_numpy()) == 0)).all():
            return rows.filter(is_first)
    order = list(dict.fromkeys([*keys, *values]))
    is_new = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    return rows.sort(order, nulls_last=True).filter(is_new)


def _device_runs(rows: pl.DataFrame) -> Integers:
    """The first row of each run of one participant and phone."""
    at, device = rows["at"].to_numpy(), rows["device"]
    if not len(at):
        return at
    if device.dtype == pl.String:
        changes = device.rle().struct.field("len").to_numpy().cumsum(dtype=np.int64)[:-1]
    else:
        codes = device.to_physical()
        changes = codes.ne_missing(codes.shift()).arg_true().to_numpy()
    return np.union1d(Timeline.bounds(at)[:-1], changes)


def _with_devices_coded(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop `device` if nobody had several phones. Otherwise make it a category, which is quick to copy."""
    if not rows["device"].count():
        return rows.drop("device")
    firsts = _device_runs(rows)
    if Timeline.is_first(rows["at"].to_numpy()[firsts]).all():
        return rows.drop("device")
    devices = rows.drop_in_place("device").gather(firsts).cast(pl.Categorical)
    run = np.repeat(np.arange(len(firsts), dtype=np.uint32), np.diff(firsts, append=rows.height))
    return rows.rechunk().hstack([devices[pl.Series(run)]])


def _with_ranks(rows: pl.DataFrame) -> pl.DataFrame:
    if "device" not in rows.columns:
        return rows
    firsts, phone = _device_runs(rows), ("person", "device")
    lengths = np.diff(firsts, append=rows.height)
    person, device = Timeline.person(rows["at"].to_numpy()[firsts]), rows["device"][firsts].cast(pl.String)
    runs = pl.DataFrame({"person": person, "device": device, "length": lengths})
    ranks = (
        runs.group_by(phone)
        .agg(pl.sum("length"))
        .sort("length", "device", descending=[True, False])
        .select(*phone, rank=pl.int_range(pl.len()).over("person"))
    )
    rank = runs.join(ranks, on=phone, nulls_equal=True, maintain_order="left")["rank"]
    return rows.hstack([pl.Series("rank", np.repeat(rank.to_numpy(), lengths))])
