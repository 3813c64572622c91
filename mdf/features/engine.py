"""The one computation behind every feature: events and intervals, aggregated against segments."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from mdf.features.coverage import shares
from mdf.features.data import PHONE, Data
from mdf.features.declaration import CLOCK_HOURS, Feature, Sensor, View
from mdf.features.segments import Windows
from mdf.features.timeline import LANE, Integers, indices, instant_of, overlapping
from mdf.units import HOUR_MS, MINUTE_MS

CHUNK_ROWS = 250_000  # segments may overlap, so their rows are gathered this many at a time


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
    sensed = data.once(view.observed) if view.observed else data.sensed(table, tails=False)
    live = cut.total(sensed.within(cut.low, cut.high)) > 0
    if view.observed or not data.source.schema(table).period:  # an episode or stay is its own proof
        live[values["_cell"].to_numpy() % cut.table.height] = True
    if min_coverage:
        live &= (
            cut.total(data.sensed(table).within(cut.low, cut.high)) / cut.total(cut.high - cut.low)
            >= min_coverage
        )
    who = cut.table.select(data.who).to_series().cast(pl.Int64).to_numpy()
    known = {None: pl.Series(live)} | {
        needed: pl.Series(live & _has_value(rows, needed, who))
        for needed in {feature.needs for feature in view.features if feature.needs}
    }
    levels = view.levels if view.per else (None,)
    # Every level's segments end to end, so that a feature is finished once however many levels it has.
    found = np.full(len(levels) * cut.table.height, -1)
    found[values["_cell"].to_numpy()] = np.arange(values.height)
    segment = np.tile(np.arange(cut.table.height), len(levels))
    cells = values.select(pl.all().gather(pl.Series(found).replace(-1, None)))
    cells = cells.with_columns(
        _participant=cut.table["participant"][segment], _date=cut.table["date"][segment]
    )
    finished = {
        feature: _finished(data, feature, cells, known[feature.needs][segment]) for feature in view.features
    }
    return [
        finished[feature].slice(levels.index(level) * cut.table.height, cut.table.height).alias(name)
        for name, feature, level in column_names(sensor, view)
    ]


def _has_value(rows: pl.DataFrame, column: str, who: Integers) -> np.ndarray:
    at = rows["at"].filter(rows[column].is_not_null()).to_numpy()
    return np.searchsorted(at, who * LANE) < np.searchsorted(at, (who + 1) * LANE)


def _finished(data: Data, feature: Feature, cells: pl.DataFrame, known: pl.Series) -> pl.Series:
    column = cells[feature.name]
    if feature.unit == CLOCK_HOURS:
        local = data.clock.local(
            cells.select(participant="_participant", time=instant_of(pl.col(feature.name)))
        )
        column = (local.dt.epoch("ms") - cells["_date"].dt.epoch("ms")) / HOUR_MS
    elif column.dtype.is_numeric():
        column = (
            column.cast(pl.Int64) if column.dtype.is_integer() else column.cast(pl.Float64).fill_nan(None)
        )
        if feature.zero:
            column = column.set(cells["_cell"].is_null(), 0)
    return column.zip_with(known, column.clear(len(column)))


def _aggregate(rows: pl.DataFrame, cut: Windows, view: View) -> pl.DataFrame:
    """A column per feature, for each `_cell` that has rows. Cells number the segments, level after level."""
    values = [feature.value.alias(feature.name) for feature in view.features]
    used = {"at", "_level", *(name for value in values for name in value.meta.root_names())}
    if view.per:
        kinds: Any = rows.schema[view.per]
        levels = kinds.categories.cast(pl.Enum(view.levels), strict=False).to_physical()
        rows = rows.with_columns(_level=levels.gather(rows[view.per].to_physical()))
        rows = rows.drop_nulls("_level") if rows["_level"].has_nulls() else rows
    if not view.refine:
        rows = rows.select(
            name for name in rows.columns if name in used or (name == "end" and view.intervals)
        )
    at = rows["at"].to_numpy()
    if view.intervals:
        first, after = overlapping(at, rows["end"].to_numpy(), cut.low, cut.high)
    else:
        first, after = np.searchsorted(at, cut.low), np.searchsorted(at, cut.high)
    cell = (
        pl.col("_level").cast(pl.Int64) * cut.table.height + pl.col("_row")
        if view.per
        else pl.col("_row").set_sorted()
    )
    results, sizes = [], np.maximum(after - first, 0)
    for pieces in _chunks(cut, sizes):
        starts, lengths = first[pieces], sizes[pieces]
        if len(starts) and (starts[1:] == (starts + lengths)[:-1]).all():
            inside = rows.slice(starts[0], lengths.sum())
        else:
            inside = rows[indices(starts, lengths)]
        inside = inside.with_columns(_row=np.repeat(cut.row[pieces], lengths))
        if view.intervals:
            inside = _clipped(inside, *(np.repeat(edge[pieces], lengths) for edge in (cut.low, cut.high)))
        if view.refine:
            inside = view.refine(inside)
        results.append(inside.with_columns(_cell=cell).group_by("_cell").agg(values))
    return pl.concat(results)


def _chunks(cut: Windows, sizes: Integers) -> Iterator[slice]:
    """Runs of whole segments' pieces; one at least."""
    chunk = (np.cumsum(cut.total(sizes)) // CHUNK_ROWS)[cut.row]
    bounds = [0, *(np.flatnonzero(np.diff(chunk)) + 1).tolist(), len(sizes)]
    return map(slice, bounds, bounds[1:])


def _clipped(rows: pl.DataFrame, low: Integers, high: Integers) -> pl.DataFrame:
    """Intervals cut to their windows. Few reach past one, so the others cost little."""
    at, end = rows["at"].to_numpy(), rows["end"].to_numpy()
    cut = np.flatnonzero((at < low) | (end > high))
    start, minutes, share = at.copy(), (end - at) / MINUTE_MS, np.ones(len(at))
    start[cut] = np.maximum(at[cut], low[cut])
    length = np.minimum(end[cut], high[cut]) - start[cut]
    minutes[cut], share[cut] = length / MINUTE_MS, length / np.maximum(end[cut] - at[cut], 1)
    clipped = rows.with_columns(at=start, minutes=minutes, share=share)
    return clipped if (length > 0).all() else clipped.filter((minutes > 0) | (at >= low))
