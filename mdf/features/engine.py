"""The one computation behind every feature: events and intervals, aggregated against segments."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from mdf.features.coverage import shares
from mdf.features.data import PHONE, Data
from mdf.features.declaration import CLOCK_HOURS, Feature, Sensor, View
from mdf.features.segments import Windows
from mdf.features.timeline import HOUR, LANE, MINUTE, Integers, instant_of, overlapping, ranges

CHUNK_ROWS = 2_000_000  # segments may overlap, so their rows are gathered this many at a time


def column_names(sensor: Sensor, view: View) -> Iterator[tuple[str, Feature, str | None]]:
    """(column, feature, level) for a view's columns."""
    for level in view.levels if view.per else (None,):
        for feature in view.features:
            name = feature.name.format(re.sub(r"\W+", "_", level)) if level else feature.name
            yield f"{sensor.name}_{name}" if sensor.name else name, feature, level


def evaluate(data: Data, cut: Windows, sensors: Sequence[Sensor], min_coverage: float) -> pl.DataFrame:
    """The columns of `sensors`, with a row for each of the segments in `cut`."""
    # Sampled tables go first: reading them also tells when the phone was on, which event logs need.
    found = {}
    for sensor in sorted(sensors, key=lambda sensor: not data.source.schema(sensor.table).period):
        columns = [
            column for view in sensor.views for column in _columns(data, cut, sensor, view, min_coverage)
        ]
        data.forget_rows()
        found[sensor] = [*_coverage(data, cut, sensor.name, sensor.table), *columns]
    return pl.DataFrame(
        [*_coverage(data, cut, PHONE, PHONE), *(c for sensor in sensors for c in found[sensor])]
    )


def _coverage(data: Data, cut: Windows, name: str, table: str) -> list[pl.Series]:
    if not name:
        return []
    return [values.alias(f"{name}_{kind}") for kind, values in shares(data.sensed(table), cut).items()]


def _columns(data: Data, cut: Windows, sensor: Sensor, view: View, min_coverage: float) -> list[pl.Series]:
    if view.per and not view.levels:
        return []
    rows, table = data.once(view.rows), view.table or sensor.table
    values = _aggregate(rows, cut, view)
    live = cut.total(data.sensed(table, tails=False).within(cut.low, cut.high)) > 0
    if view.outlasts or not data.source.schema(table).period:  # as a long episode does for its log
        live[values["_row"].to_numpy()] = True
    if min_coverage:
        live &= (
            cut.total(data.sensed(table).within(cut.low, cut.high)) / cut.total(cut.high - cut.low)
            >= min_coverage
        )
    who = cut.table.select(data.who).to_series().to_numpy()
    known = {None: pl.Series(live)} | {
        needed: pl.Series(
            live & np.isin(who, rows["at"].filter(rows[needed].is_not_null()).to_numpy() // LANE)
        )
        for needed in {feature.needs for feature in view.features if feature.needs}
    }
    everyone = pl.DataFrame({"_row": np.arange(cut.table.height)})
    spread = {
        level: everyone.join(
            values.filter(pl.col(view.per) == level) if view.per else values,
            on="_row",
            how="left",
            maintain_order="left",
        )
        for level in (view.levels if view.per else [None])
    }
    return [
        _finished(data, cut, feature, spread[level], known[feature.needs]).alias(name)
        for name, feature, level in column_names(sensor, view)
    ]


def _finished(
    data: Data, cut: Windows, feature: Feature, values: pl.DataFrame, known: pl.Series
) -> pl.Series:
    column = values[feature.name]
    if feature.unit == CLOCK_HOURS:
        local = data.clock.local(
            cut.table.select("participant").with_columns(time=instant_of(pl.lit(column)))
        )
        column = (local.dt.epoch("ms") - cut.table["date"].dt.epoch("ms")) / HOUR
    elif column.dtype.is_numeric():
        column = (
            column.cast(pl.Int64) if column.dtype.is_integer() else column.cast(pl.Float64).fill_nan(None)
        )
        if feature.zero:
            column = column.set(values["_has_rows"].is_null(), 0)
    return column.zip_with(known, column.clear(len(column)))


def _aggregate(rows: pl.DataFrame, cut: Windows, view: View) -> pl.DataFrame:
    """`_row` and a column per feature, for each segment (and level) that has rows."""
    at = rows["at"].to_numpy()
    if view.intervals:
        first, after = overlapping(at, rows["end"].to_numpy(), cut.low, cut.high)
    else:
        first, after = np.searchsorted(at, cut.low), np.searchsorted(at, cut.high)
    keys = ["_row", *([view.per] if view.per else [])]
    values = [feature.value.alias(feature.name) for feature in view.features]
    used = {"at", *keys, *(name for value in values for name in value.meta.root_names())}
    rows = rows.select(name for name in rows.columns if name in used or (name == "end" and view.intervals))
    results = []
    for pieces in _chunks(cut, after - first):
        piece, index = ranges(first[pieces], after[pieces])
        piece += pieces.start
        inside = rows[index].with_columns(_row=pl.Series(cut.row[piece]).set_sorted())
        if view.intervals:
            inside = _clipped(inside, cut.low[piece], cut.high[piece])
        if view.refine:
            inside = view.refine(inside)
        results.append(inside.group_by(keys).agg(*values, _has_rows=pl.len()))
    return pl.concat(results)


def _chunks(cut: Windows, sizes: Integers) -> Iterator[slice]:
    """Runs of whole segments' pieces; one at least."""
    chunk = (np.cumsum(cut.total(np.maximum(sizes, 0))) // CHUNK_ROWS)[cut.row]
    bounds = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(sizes)]
    return map(slice, bounds, bounds[1:])


def _clipped(rows: pl.DataFrame, low: Integers, high: Integers) -> pl.DataFrame:
    at, end = rows["at"].to_numpy(), rows["end"].to_numpy()
    start = np.maximum(at, low)
    length = np.minimum(end, high) - start
    clipped = rows.with_columns(
        at=start, minutes=length / MINUTE, share=np.where(end > at, length / np.maximum(end - at, 1), 1.0)
    )
    is_inside = (length > 0) | (at >= low)
    return clipped if is_inside.all() else clipped.filter(is_inside)
