"""How features are declared, and the patterns that several sensors share."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from mdf.features.data import Data
from mdf.study.timeline import Spans

MINUTES = pl.col("minutes")  # of an interval, inside the segment
SHARE = pl.col("share")  # of an interval's length, inside the segment
AT = pl.col("at")  # an event's position on the timeline, or where an interval's part in the segment starts
CLOCK_HOURS = "clock h"  # the unit of a position, which the engine turns into local time


@dataclass(frozen=True, eq=False)
class Feature:
    """`value` aggregates the rows of a segment.

    With `zero`, a segment that was sensed and has no rows gets 0 instead of null. A participant who has no
    value at all in the column `needs` gets null: their source lacks the field.
    """

    name: str
    unit: str
    definition: str
    value: pl.Expr
    zero: bool = False
    needs: str | None = None


@dataclass(frozen=True, eq=False)
class View:
    """Features of one kind of row. `rows` gives them sorted by `at`, with an `end` for `intervals`.

    With `per`, each feature is repeated for the `levels` of that Enum column, which stand for `{}` in its
    name. `table` is the one whose working time applies, if it is not the sensor's. `refine` adds columns to
    rows once they are cut to segments, which `_row` tells apart. `observed` says when there could have been a
    row, where that is not the table's working time.
    """

    rows: Callable[[Data], pl.DataFrame]
    features: tuple[Feature, ...]
    intervals: bool = False
    per: str | None = None
    levels: tuple[str, ...] = ()
    table: str | None = None
    refine: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    observed: Callable[[Data], Spans] | None = None


@dataclass(frozen=True, eq=False)
class Sensor:
    """A family of features, whose columns start with `name`."""

    name: str
    table: str
    description: str
    views: tuple[View, ...]


@dataclass(frozen=True, eq=False)
class Custom:
    """A user's own feature of one table."""

    table: str
    feature: Feature


def feature(table: str, *, unit: str = "", zero: bool = False) -> Callable[[Callable[[], pl.Expr]], Custom]:
    """Declare a feature of `table` with a function that returns a polars aggregation of a segment's rows.

    The function's name is the column's. Besides the table's columns, it can use `local_time` and,
    in a sampled table, `minutes`: how long each sample stood within the segment. With `zero`, a segment that
    was sensed and has no rows gets 0 instead of null.
    """
    return lambda define: Custom(
        table, Feature(define.__name__, unit, inspect.getdoc(define) or "", define(), zero)
    )


def columns_of(table: str, *columns: str) -> Callable[[Data], pl.DataFrame]:
    return lambda data: data.rows(table, *columns)


def count(name: str, definition: str, value: pl.Expr, needs: str | None = None) -> Feature:
    return Feature(name, "count", definition, value, zero=True, needs=needs)


def distinct(values: pl.Expr) -> pl.Expr:
    return values.drop_nulls().n_unique()


def most_repeats(values: pl.Expr) -> pl.Expr:
    return values.drop_nulls().unique_counts().max().fill_null(0)


def entropy(amounts: pl.Expr) -> pl.Expr:
    """Shannon entropy, in nats, of positive amounts; null if there are none."""
    shares = amounts / amounts.sum()
    return pl.when(amounts.count() > 0).then((shares * shares.log()).sum().abs())


def ratio(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return pl.when(whole > 0).then(part / whole)


def mean_over_time(values: pl.Expr) -> pl.Expr:
    return ratio((values * MINUTES).sum(), (values.is_not_null() * MINUTES).sum())


def minutes_when(name: str, definition: str, condition: pl.Expr) -> Feature:
    """Time in a state; null where the state is unknown throughout."""
    return Feature(name, "min", definition, pl.when(condition.count() > 0).then((condition * MINUTES).sum()))


def statistics(name: str, unit: str, subject: str, values: pl.Expr) -> Iterator[Feature]:
    yield Feature(f"{name}_mean", unit, f"Mean {subject}", values.mean())
    yield Feature(f"{name}_median", unit, f"Median {subject}", values.median())
    yield Feature(f"{name}_min", unit, f"Least {subject}", values.min())
    yield Feature(f"{name}_max", unit, f"Greatest {subject}", values.max())
    yield Feature(f"{name}_std", unit, f"Sample standard deviation of {subject}", values.std())


def first_and_last(name: str, subject: str, at: pl.Expr = AT) -> Iterator[Feature]:
    """`name` has `{}` where `first` or `last` goes."""
    yield Feature(name.format("first"), CLOCK_HOURS, f"When the first {subject} began", at.min())
    yield Feature(name.format("last"), CLOCK_HOURS, f"When the last {subject} began", at.max())
