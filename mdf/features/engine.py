"""The one computation behind every feature: events and intervals, aggregated against segments."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.units import HOUR_MS, MINUTE_MS
from mdf.features.coverage import shares
from mdf.features.data import PHONE, Data
from mdf.features.declaration import CLOCK_HOURS, Feature, Sensor, View
from mdf.features.segments import Windows
from mdf.study.timeline import LANE, Integers, gathered, instant_of, overlapping

CHUNK_ROWS = 250_000  # segments may overlap, so their rows are gathered this many at a time
WHOLE_PHONE = Sensor(PHONE, PHONE, "", ())  # it has only its coverage


def column_names(sensor: Sensor, view: View) -> Iterator[tuple[str, Feature, str | None]]:
    """(column, feature, level) for a view's columns."""
    for level in view.levels if view.per else (None,):
        for feature in view.features:
            name = feature.name.format(re.sub(r"\W+", "_", level)) if level else feature.name
            yield f"{sensor.name}_{name}" if sensor.name else name, feature, level


def evaluate(data: Data, cut: Windows, sensors: Sequence[Sensor], min_coverage: float) -> pl.DataFrame:
    """The columns of `sensors`, with a row for each of the segments in `cut`."""
    sensors = [WHOLE_PHONE, *sensors]
    found = by_sensor(data, cut, sensors, min_coverage)
    return pl.DataFrame([column for sensor in sensors for column in found[sensor]])


def by_sensor(
    data: Data, cut: Windows, sensors: Sequence[Sensor], min_coverage: float
) -> dict[Sensor, pl.DataFrame]:
    # Sampled tables go first: reading them also tells when the phone was on, which event logs need.
    found = {}
    for sensor in sorted(sensors, key=lambda s: s is WHOLE_PHONE or not data.source.schema(s.table).period):
        columns = [
            column for view in sensor.views for column in _columns(data, cut, sensor, view, min_coverage)
        ]
        data.forget_rows()
        found[sensor] = pl.DataFrame([*_coverage(data, cut, sensor.name, sensor.table), *columns])
    return found


def _coverage(data: Data, cut: Windows, name: str, table: str) -> list[pl.Series]:
    if not name:
        return []
    return [values.alias(f"{name}_{kind}") for kind, values in shares(data.sensed(table), cut).items()]


def _columns(data: Data, cut: Windows, sensor: Sensor, view: View, min_coverage: float) -> list[pl.Series]:
    if view.per and not view.levels:
        return []
    rows, height = data.once(view.rows), cut.table.height
    values = _aggregate(rows, cut, view)
    filled = values["_cell"].to_numpy()
    live = _live(data, cut, view, view.table or sensor.table, filled % height, min_coverage)
    # Every level's segments end to end, so that a feature is finished once however many levels it has.
    levels = view.levels if view.per else (None,)
    segment = np.tile(np.arange(height), len(levels))
    found = np.full(len(segment), -1)
    found[filled] = np.arange(values.height)
    cells = values[pl.Series(found).cast(pl.UInt32, strict=False)]
    if times := [feature.name for feature in view.features if feature.unit == CLOCK_HOURS]:
        days = cut.table.select("participant", "date")[segment]
        cells = cells.with_columns(_clock_hours(data, days, cells[name]) for name in times)
    known = {
        needs: pl.Series((live & _has_value(data, cut, rows, needs) if needs else live)[segment])
        for needs in {feature.needs for feature in view.features}
    }
    finished = cells.select(
        pl.when(known[feature.needs]).then(_finished(feature, cells[feature.name].dtype)).alias(feature.name)
        for feature in view.features
    )
    return [
        finished[feature.name].slice(levels.index(level) * height, height).alias(name)
        for name, feature, level in column_names(sensor, view)
    ]


def _live(
    data: Data, cut: Windows, view: View, table: str, filled: Integers, min_coverage: float
) -> np.ndarray:
    """The segments in which the view could have had a row. `filled` lists those in which it has one."""
    sensed = data.once(view.observed) if view.observed else data.sensed(table, tails=False)
    live = cut.total(sensed.within(cut.low, cut.high)) > 0
    if view.observed or not data.source.schema(table).period:  # an episode or stay is its own proof
        live[filled] = True
    if min_coverage:
        covered = cut.total(data.sensed(table).within(cut.low, cut.high))
        live &= covered / cut.total(cut.high - cut.low) >= min_coverage
    return live


def _has_value(data: Data, cut: Windows, rows: pl.DataFrame, column: str) -> np.ndarray:
    """For each segment, whether its participant ever has a value in `column`."""
    at = rows["at"].filter(rows[column].is_not_null()).to_numpy()
    counts = np.diff(np.searchsorted(at, np.arange(len(data.participants) + 1) * LANE))
    return cut.total(counts[cut.low // LANE]) > 0


def _clock_hours(data: Data, days: pl.DataFrame, at: pl.Series) -> pl.Series:
    local = data.clock.local(days.with_columns(time=instant_of(pl.lit(at))))
    return ((local.dt.epoch("ms") - days["date"].dt.epoch("ms")) / HOUR_MS).alias(at.name)


def _finished(feature: Feature, dtype: pl.DataType) -> pl.Expr:
    value = pl.col(feature.name)
    if not dtype.is_numeric():
        return value
    value = value.cast(pl.Int64) if dtype.is_integer() else value.cast(pl.Float64).fill_nan(None)
    return pl.when(pl.col("_cell").is_null()).then(0).otherwise(value) if feature.zero else value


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
        inside = gathered(rows, starts, lengths).with_columns(_row=np.repeat(cut.row[pieces], lengths))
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
