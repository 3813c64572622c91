"""Every built-in feature, and the choice of those to compute."""

import fnmatch
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.features import location, radios, social, surroundings, usage
from mdf.features.app_categories import categorise
from mdf.features.data import PHONE, Data
from mdf.features.declaration import Custom, Sensor, View
from mdf.features.engine import column_names
from mdf.features.segments import KEYS
from mdf.features.source import Source
from mdf.names import Names, names_in
from mdf.schema.places import POI_CATEGORIES

SENSORS = (
    *(usage.SCREEN, usage.APPS, usage.BATTERY, social.CALLS, social.MESSAGES, location.LOCATION),
    *(radios.BLUETOOTH, radios.WIFI, radios.CELLS, surroundings.ACTIVITY, surroundings.LIGHT),
    *(surroundings.MOTION, surroundings.AUDIO, surroundings.WEATHER, surroundings.CALENDAR),
    *(surroundings.MULTIMEDIA, social.CONTACTS, social.POSTS, social.REACTIONS),
)
BY_NAME = {sensor.name: sensor for sensor in SENSORS}
_SPELLINGS = BY_NAME | {sensor.table: sensor for sensor in SENSORS} | {"messages": social.MESSAGES}


def open_source(given: object, sensors: Names | None, timezone: str | None) -> Source:
    """A study, frames by table or sensor, or the one frame of the one sensor named."""
    if hasattr(given, "columns") or isinstance(given, pl.LazyFrame):
        if len(named := names_in(sensors or ())) != 1:
            raise MdfError("Say which sensor the frame holds, as in sensors='battery'.")
        given = {_sensor(named[0]).table: given}
    elif isinstance(given, dict):
        names = [_SPELLINGS[name].table if name in _SPELLINGS else name for name in given]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise MdfError(f"Two frames stand for the table {repeated[0]!r}. Join them into one.")
        given = dict(zip(names, given.values(), strict=True))
    return Source(given, timezone)


def choose(
    source: Source, sensors: Names | None, apps: Names, custom: Sequence[Custom], only: Names | None
) -> list[Sensor]:
    """The sensors named, or else all (of frames, those given), with their levels filled in; then `custom`."""
    if sensors is None:
        chosen = [sensor for sensor in SENSORS if source.study or source.has(sensor.table)]
    else:
        chosen = list(dict.fromkeys(map(_sensor, names_in(sensors))))
    if names_in(apps) and usage.APPS not in chosen:
        raise MdfError("Chosen apps need the sensor 'apps'. Add it, or leave the apps out.")
    levels = _app_levels(source, names_in(apps)) if usage.APPS in chosen else {}
    levels["type"] = POI_CATEGORIES if source.has("pois") else ()
    chosen = [
        replace(s, views=tuple(replace(v, levels=levels[v.per]) if v.per in levels else v for v in s.views))
        for s in chosen
    ]
    if only is not None:
        chosen = _matching(chosen, names_in(only))
    chosen += [_own(source, one) for one in (custom if isinstance(custom, Iterable) else [custom])]
    if repeated := [name for name, times in Counter([*KEYS, *columns(chosen)]).items() if times > 1]:
        raise MdfError(f"Two columns would be named {repeated[0]!r}. Rename your feature, or drop an app.")
    return chosen


def columns(sensors: Sequence[Sensor]) -> list[str]:
    measured = [PHONE, *(sensor.name for sensor in sensors if sensor.name)]
    names = [name for sensor in sensors for view in sensor.views for name, _, _ in column_names(sensor, view)]
    return [*(f"{name}_{kind}" for name in measured for kind in ("coverage", "valid_hours")), *names]


def tables(sensors: Sequence[Sensor]) -> set[str]:
    return {view.table or sensor.table for sensor in sensors for view in sensor.views}


def _matching(sensors: list[Sensor], patterns: list[str]) -> list[Sensor]:
    """The features with a column that fits a pattern. One that is repeated per level keeps every level."""
    known = columns(sensors)
    if unmatched := [pattern for pattern in patterns if not fnmatch.filter(known, pattern)]:
        raise unknown("feature", unmatched[0], known)
    wanted = {name for pattern in patterns for name in fnmatch.filter(known, pattern)}
    kept = []
    for sensor in sensors:
        views = []
        for view in sensor.views:
            features = dict.fromkeys(f for name, f, _ in column_names(sensor, view) if name in wanted)
            views += [replace(view, features=tuple(features))] if features else []
        if views or {f"{sensor.name}_coverage", f"{sensor.name}_valid_hours"} & wanted:
            kept.append(replace(sensor, views=tuple(views)))
    return kept


def _sensor(name: str) -> Sensor:
    if name.lower() not in _SPELLINGS:
        raise unknown("sensor", name, BY_NAME)
    return _SPELLINGS[name.lower()]


def _app_levels(source: Source, apps: list[str]) -> dict[str | None, tuple[str, ...]]:
    used = source.distinct("app_events", "app")
    if strangers := [app for app in apps if app not in used]:
        raise unknown("use of the app", strangers[0], used)
    categories = categorise(used, source.study)["category"].fill_null(usage.UNCATEGORISED)
    return {"category": tuple(categories.unique().sort()), "app": tuple(apps)}


def _own(source: Source, custom: Custom) -> Sensor:
    if not isinstance(custom, Custom) or not isinstance(custom.feature.value, pl.Expr):
        raise MdfError(
            "A feature of your own is a function under @feature(TABLE) that returns a polars expression."
        )
    schema, name = source.schema(custom.table), custom.feature.name
    if "time" not in schema or "participant" not in schema:
        raise MdfError(
            f"The feature {name!r} needs a table with participant and time, unlike {schema.name!r}."
        )
    offered = {c.name: c.dtype for c in schema.columns if c.name != "device"} | {
        "local_time": pl.Datetime("ms")
    }
    offered |= {"minutes": pl.Float64()} if schema.period else {}
    used = custom.feature.value.meta.root_names()
    if strangers := [column for column in used if column not in offered]:
        raise MdfError(f"In the feature {name!r}: {unknown('column', strangers[0], offered)}")
    try:
        result = pl.DataFrame(schema=offered).group_by(pl.lit(0).alias("_row")).agg(custom.feature.value)
    except pl.exceptions.PolarsError as error:
        raise MdfError(
            f"The feature {name!r} does not fit its columns: {str(error).splitlines()[0]}"
        ) from None
    if result.width != 2 or result.dtypes[1].is_nested():
        raise MdfError(
            f"The feature {name!r} must give one value per segment. End it with .sum(), .mean() or the like."
        )
    # An event's other columns tell it from a repeat, even where the feature does not use them.
    stored = [c for c in schema.names if c not in ("participant", "time", "device")]
    stored = [c for c in stored if c in used or c == schema.item or not schema.period]
    rows = partial(_with_times, schema.name, stored)
    return Sensor(
        "",
        schema.name,
        "",
        (View(rows, (custom.feature,), intervals="minutes" in used and bool(schema.period)),),
    )


def _with_times(table: str, stored: list[str], data: Data) -> pl.DataFrame:
    rows = data.named(data.rows(table, *stored))
    if data.source.schema(table).period:  # every item of a scan stands for as long as the scan does
        rows = rows.with_columns(pl.col("end").max().over("at"))
    return rows.with_columns(local_time=data.clock.local(rows))
