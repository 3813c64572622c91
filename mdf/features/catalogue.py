"""Every built-in feature, and the choice of those to compute."""

import fnmatch
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import polars as pl

from mdf._utils.errors import MdfError, suggestion, unknown
from mdf._utils.names import Names, names_in
from mdf.features import location, radios, social, surroundings, usage
from mdf.features.app_categories import categorise
from mdf.features.data import PHONE, Data
from mdf.features.declaration import Custom, Feature, Sensor, View
from mdf.features.engine import column_names
from mdf.features.segments import KEYS
from mdf.features.source import Source
from mdf.readers.matching import listed
from mdf.schema.places import POI_CATEGORIES

SENSORS = (
    *(usage.SCREEN, usage.APPS, usage.BATTERY, social.CALLS, social.MESSAGES, location.LOCATION),
    *(radios.BLUETOOTH, radios.WIFI, radios.CELLS, surroundings.ACTIVITY, surroundings.LIGHT),
    *(surroundings.MOTION, surroundings.AUDIO, surroundings.WEATHER, surroundings.CALENDAR),
    *(surroundings.MULTIMEDIA, social.CONTACTS, social.POSTS, social.REACTIONS),
)
BOUNDS = ("window_start", "window_end")  # of the features joined to a survey
Levels = dict[str | None, tuple[str, ...]]  # the categories, apps and the like that get columns of their own
Logging = Mapping[str, str] | str | None  # styles by table or sensor, or the style of a single frame
BY_NAME = {sensor.name: sensor for sensor in SENSORS}
_SPELLINGS = BY_NAME | {sensor.table: sensor for sensor in SENSORS} | {"messages": social.MESSAGES}


def open_source(
    given: object, sensors: Names | None, timezone: str | None, logging: Logging = None
) -> Source:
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
    if isinstance(logging, str) and isinstance(given, dict) and len(given) == 1:
        logging = dict.fromkeys(given, logging)
    if isinstance(logging, dict):
        logging = {_SPELLINGS[name].table if name in _SPELLINGS else name: logging[name] for name in logging}
    return Source(given, timezone, logging)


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
    patterns = [p for p in names_in(() if only is None else only) if p not in (*KEYS, "time", *BOUNDS)]
    levels = _app_levels(source, names_in(apps), patterns) if usage.APPS in chosen else {}
    levels["type"] = POI_CATEGORIES if source.has("pois") else ()
    own = [_own(source, one) for one in (custom if isinstance(custom, Iterable) else [custom])]
    if only is None:
        chosen = [*(_with_levels(sensor, levels) for sensor in chosen), *own]
    else:
        offered = (
            chosen if sensors is not None else [s for s in SENSORS if s in chosen or _is_named(s, patterns)]
        )
        levels = _with_named_levels(source, levels, offered, set(patterns) - set(columns(own)))
        chosen = _matching([*(_with_levels(sensor, levels) for sensor in offered), *own], patterns)
        # Features of one's own come beside those named, unless `only` picks among them too.
        chosen += own if all(sensor.name for sensor in chosen) else []
    if repeated := [name for name, times in Counter([*KEYS, *columns(chosen)]).items() if times > 1]:
        raise MdfError(f"Two columns would be named {repeated[0]!r}. Rename your feature, or drop an app.")
    return chosen


def columns(sensors: Sequence[Sensor]) -> list[str]:
    measured = [PHONE, *(sensor.name for sensor in sensors if sensor.name)]
    names = [name for sensor in sensors for view in sensor.views for name, _, _ in column_names(sensor, view)]
    return [*(f"{name}_{kind}" for name in measured for kind in ("coverage", "valid_hours")), *names]


def in_order_named(only: Names | None, features: pl.DataFrame) -> pl.DataFrame:
    """`features` with the columns that `only` names in full in that order, as a fitted model needs them."""
    named = dict.fromkeys(name for name in names_in(() if only is None else only) if name in features.columns)
    in_turn = iter(named)
    return features.select(next(in_turn) if name in named else name for name in features.columns)


def tables(sensors: Sequence[Sensor]) -> set[str]:
    return {view.table or sensor.table for sensor in sensors for view in sensor.views}


def _with_levels(sensor: Sensor, levels: Levels) -> Sensor:
    views = (replace(view, levels=levels[view.per]) if view.per in levels else view for view in sensor.views)
    return replace(sensor, views=tuple(views))


def _is_named(sensor: Sensor, patterns: list[str]) -> bool:
    """Whether a column of the sensor is asked for by its full name."""
    return any(name.startswith(f"{sensor.name}_") and name.isidentifier() for name in patterns)


def _with_named_levels(source: Source, levels: Levels, sensors: list[Sensor], names: set[str]) -> Levels:
    """`levels`, and those that columns are named after, so that new data can give the columns of old data."""
    named: dict[str | None, set[str]] = {}
    for sensor in sensors:
        for view in (view for view in sensor.views if view.per and not view.levels):
            for feature in view.features:
                template = f"{sensor.name}_{feature.name}".format(r"(\w+)")
                found = (match[1] for name in names if (match := re.fullmatch(template, name)))
                named.setdefault(view.per, set()).update(found)
    levels = dict(levels)
    for per, words in named.items():
        had = levels.get(per, ())
        present = POI_CATEGORIES if per == "type" else had
        if per == "app" and words:
            present = (*source.distinct("app_events", "app").sort(), *had)
        spelt = {_as_word(level): level for level in present}
        if absent := sorted(words - spelt.keys()):
            if per == "type":
                raise unknown("POI category", absent[0], spelt)
            message = f"These data have no use of the {per} {listed(absent, 5)}, so its counts are 0."
            warnings.warn(message + suggestion(absent[0], spelt), stacklevel=5)
        added = sorted({spelt.get(word, word) for word in words} - set(had))
        levels[per] = (*had, *added)
    return levels


def _as_word(level: str) -> str:
    """A level as it stands in a column's name."""
    return re.sub(r"\W+", "_", level)


def _matching(sensors: list[Sensor], patterns: list[str]) -> list[Sensor]:
    """The columns that fit a pattern, and no others."""
    known = columns(sensors)
    if unmatched := [pattern for pattern in patterns if not fnmatch.filter(known, pattern)]:
        raise unknown("feature", unmatched[0], known)
    wanted = {name for pattern in patterns for name in fnmatch.filter(known, pattern)}
    kept = []
    for sensor in sensors:
        views = []
        for view in sensor.views:
            by_level: dict[str | None, list[Feature]] = {}
            for name, feature, level in column_names(sensor, view):
                if name in wanted:
                    by_level.setdefault(level, []).append(feature)
            for features, alike in groupby(by_level, key=by_level.__getitem__):
                views.append(replace(view, features=tuple(features), levels=tuple(filter(None, alike))))
        if views or {f"{sensor.name}_coverage", f"{sensor.name}_valid_hours"} & wanted:
            kept.append(replace(sensor, views=tuple(views)))
    return kept


def _sensor(name: str) -> Sensor:
    if name.lower() not in _SPELLINGS:
        raise unknown("sensor", name, BY_NAME)
    return _SPELLINGS[name.lower()]


def _app_levels(source: Source, apps: list[str], patterns: list[str]) -> Levels:
    used = source.distinct("app_events", "app")
    for app in (app for app in apps if app not in used):
        if not any(name.startswith(f"apps_app_{_as_word(app)}_") for name in patterns):
            raise unknown("use of the app", app, used)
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
