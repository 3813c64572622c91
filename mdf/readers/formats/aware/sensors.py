"""How each AWARE sensor is recognised, and what its lines mean."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from mdf.readers.formats.aware import scans
from mdf.readers.formats.aware.calls import calls
from mdf.readers.formats.aware.lines import Frames, ReadFile, convert_lines, is_labelled
from mdf.schema import TIME, Column, Privacy
from mdf.schema.declaration import Kind
from mdf.schema.sensors import ACTIVITIES, FIX_STATUS
from mdf.study.logs.styles import CHANGE

OFF, ON, LOCKED, UNLOCKED = range(4)  # of the screen
SHUTTING_DOWN, REBOOTING = -1, -2  # in place of a battery status
FULL = 0.95  # of a charge
_ACTIVITY_TYPES = dict(enumerate(("in_vehicle", "on_bicycle", "on_foot", "still", "unknown", "tilting"))) | {
    7: "walking",
    8: "running",
}
_ACTIVITY_NAMES = {name: name for name in ACTIVITIES} | {
    "automotive": "in_vehicle",
    "cycling": "on_bicycle",
    "stationary": "still",
}
_IOS_FLAGS = ("stationary", "walking", "running", "automotive", "cycling", "unknown")
_IOS_CONFIDENCES = {0: 33, 1: 67, 2: 100}  # low, medium and high
_VISIT = ("double_arrival", "double_departure")


@dataclass(frozen=True)
class SensorFile:
    """The file of one sensor. It is recognised by having all the `required` columns and none of `unless`.

    Only its `columns` are read, and `convert` turns them into rows of the `table`.
    """

    table: str
    required: tuple[str, ...]
    columns: tuple[Column, ...]
    convert: Callable[[ReadFile], Frames]
    unless: tuple[str, ...] = ()
    logging: str | None = None  # the style, where every client has the same


def _columns(kind: Kind, *names: str) -> tuple[Column, ...]:
    # Text is read as an identifier, so that one that a spreadsheet rounded is noticed.
    return tuple(
        Column(name, kind, Privacy.IDENTIFIER if kind == "string" else Privacy.MEASURE) for name in names
    )


def _locations(read_file: ReadFile) -> Frames:
    names = ("latitude", "longitude", "bearing", "speed", "altitude")
    values = {name: f"double_{name}" for name in names} | {"accuracy": pl.col("accuracy")}
    is_status = is_labelled("disabled", "enabled", "outofbounds")
    return convert_lines(read_file, values, is_status, FIX_STATUS)


def _visits(read_file: ReadFile) -> Frames:
    """iOS writes a visit some time after the event, so its fixes are at its own arrival and departure."""
    edges = (pl.col(name).cast(pl.Int64, strict=False) for name in _VISIT)
    # -1 stands for an edge that iOS does not know, or not yet.
    times = pl.concat_list(pl.when(edge.is_between(1, 2**42)).then(edge).cast(TIME) for edge in edges)
    values = {"latitude": "double_latitude", "longitude": "double_longitude", "accuracy": "accuracy"}
    known = times.list.drop_nulls()
    for rows in convert_lines(
        read_file, {**values, "edges": known}, known.list.len() == 0, "a visit with no times"
    ):
        edges_of_sound = pl.when(pl.col("_reason").is_null()).then("edges").otherwise(pl.concat_list("time"))
        yield rows.with_columns(time=edges_of_sound).drop("edges").explode("time")


def _screen(read_file: ReadFile) -> Frames:
    """A lock turns off a screen that was unlocked, but not one that has just lit up."""
    status = pl.col("screen_status")
    rows = pl.concat(read_file()).sort("device", "time", status)
    shown = pl.when(status.is_in([OFF, ON, UNLOCKED]) & pl.col("_reason").is_null()).then(status)
    state = pl.when(status.is_between(OFF, UNLOCKED)).then(
        pl.when((status == UNLOCKED) | (shown.forward_fill().over("device") == ON))
        .then(pl.lit("on"))
        .otherwise(pl.lit("off"))
    )
    rows = rows.with_columns(state=state).sort("_line")
    values: dict[str, pl.Expr | str] = {"state": "state", "unlocked": status == UNLOCKED}
    return convert_lines(lambda: iter([rows]), values, pl.col("state").is_null(), "unknown screen status")


def _battery(read_file: ReadFile) -> Frames:
    status, scale, adaptor = pl.col("battery_status"), pl.col("battery_scale"), pl.col("battery_adaptor")
    level = pl.col("battery_level") / pl.when(scale > 0).then(scale).otherwise(100)
    # Old iOS clients run down under status 1, which is rare elsewhere; the others run down under 3.
    evidence = (status == 1).cast(pl.Int64) - ((status == 3) & (level < FULL)).cast(pl.Int64)
    votes = pl.concat(rows.group_by("device").agg(vote=evidence.sum()) for rows in read_file())
    old = votes.group_by("device").sum().filter(pl.col("vote") > 0)["device"]
    is_old = pl.col("device").is_in(old.implode())
    plugged = (
        pl.when(status.is_in([2, 5]))
        .then(True)
        .when(status == 3)
        .then(is_old & (level >= FULL))
        .when((status == 4) | (status < 0))
        .then((adaptor > 0).fill_null(False))
        .when(is_old & (status == 1))
        .then(False)
    )
    is_running = ~status.is_in([SHUTTING_DOWN, REBOOTING]).fill_null(False)
    values = {"level": level, "plugged": plugged, "charger": pl.when(plugged).then(adaptor)}
    return convert_lines(read_file, {name: pl.when(is_running).then(value) for name, value in values.items()})


def _apps(read_file: ReadFile) -> Frames:
    return convert_lines(read_file, {"app": "package_name"})


def _calls(read_file: ReadFile) -> Frames:
    yield calls(pl.concat(read_file()))


def _messages(read_file: ReadFile) -> Frames:
    incoming = pl.col("message_type").replace_strict({1: True, 2: False}, default=None)
    return convert_lines(read_file, {"number": "trace", "incoming": incoming})


def _activity(read_file: ReadFile) -> Frames:
    """The likeliest activity gets the line's confidence, at least 1. Others get theirs from `activities`."""
    likeliest = pl.coalesce(
        pl.col("activity_name").str.to_lowercase().replace_strict(_ACTIVITY_NAMES, default=None),
        pl.col("activity_type").replace_strict(_ACTIVITY_TYPES, default=None),
    )

    def confidence(name: str) -> pl.Expr:
        entry = pl.col("activities").str.extract(rf"\{{[^{{}}]*\b{name}\b[^{{}}]*\}}", 0)
        listed = entry.str.extract(r"confidence\W+(\d{1,3})").cast(pl.Int64)
        return (
            pl.when(likeliest == name).then(pl.col("confidence").fill_null(1).replace(0, 1)).otherwise(listed)
        )

    return convert_lines(
        read_file, {n: confidence(n) for n in ACTIVITIES}, likeliest.is_null(), "unknown activity"
    )


def _ios_activity(read_file: ReadFile) -> Frames:
    """Each flagged activity has the line's confidence. A car at a red light is flagged as stationary too."""
    confidence = pl.col("confidence").replace_strict(_IOS_CONFIDENCES, default=_IOS_CONFIDENCES[0])
    flags = {_ACTIVITY_NAMES[name]: (pl.col(name) > 0).fill_null(False) for name in _IOS_FLAGS}
    flags["unknown"] = ~pl.any_horizontal(flag for name, flag in flags.items() if name != "unknown")
    flags["still"] &= ~flags["in_vehicle"] & ~flags["on_bicycle"]
    flags["on_foot"] = flags["walking"] | flags["running"]
    return convert_lines(read_file, {name: flag * confidence for name, flag in flags.items()})


def _light(read_file: ReadFile) -> Frames:
    """Statistics per minute, as in `environment`, stamped with the minute's last sample."""
    lux, minute = pl.col("double_light_lux"), pl.col("time").dt.truncate("1m").alias("minute")
    is_bad = (lux < 0).fill_null(True)
    bounds = (pl.col("time").max(), pl.col("_line").min(), pl.col("_lines").sum())
    parts = []
    for rows in convert_lines(read_file, {"double_light_lux": lux}, is_bad, "no illuminance"):
        yield rows.filter(pl.col("_reason").is_not_null()).drop("double_light_lux")
        is_first = pl.struct("time", "double_light_lux").is_first_distinct()
        sample = pl.col("sample")
        parts.append(
            rows.filter(pl.col("_reason").is_null())
            .with_columns(sample=pl.when(is_first.over("device")).then(lux))
            .group_by("device", minute)
            .agg(
                *bounds,
                n=sample.count(),
                low=lux.min(),
                high=lux.max(),
                sum=sample.sum(),
                squares=(sample**2).sum(),
            )
        )
    n, mean, squares = pl.col("n"), pl.col("sum") / pl.col("n"), pl.col("squares")
    spread = (squares - n * mean**2).clip(0)
    variance = pl.when(n > 1).then(spread / (n - 1))
    yield (
        pl.concat(parts)
        .group_by("device", "minute")
        .agg(*bounds, pl.col("n", "sum", "squares").sum(), pl.col("low").min(), pl.col("high").max())
        .sort("_line")
        .select(
            *("time", "device", "_line", "_lines"),
            light_min="low",
            light_max="high",
            light_p100="high",
            light_mean=mean,
            light_quadratic_mean=(squares / n).sqrt(),
            light_sum_of_squares=squares,
            light_population_variance=spread / n,
            light_variance=variance,
            light_std=variance.sqrt(),
        )
    )


_POSITION = ("double_latitude", "double_longitude")
_LABEL = (Column("label", "string", Privacy.PRIVATE),)
SENSOR_FILES = (
    SensorFile(
        "location", (*_POSITION, *_VISIT), _columns("float", *_POSITION, *_VISIT, "accuracy"), _visits
    ),
    SensorFile(
        "location",
        _POSITION,
        _columns("float", *_POSITION, "double_bearing", "double_speed", "double_altitude", "accuracy")
        + _LABEL,
        _locations,
    ),
    SensorFile("display", ("screen_status",), _columns("int", "screen_status"), _screen),
    SensorFile(
        "battery",
        ("battery_level", "battery_status"),
        _columns("int", "battery_status", "battery_adaptor")
        + _columns("float", "battery_level", "battery_scale"),
        _battery,
        logging=CHANGE,
    ),
    SensorFile(
        "app_events",
        ("package_name", "is_system_app"),
        _columns("string", "package_name"),
        _apps,
        # Crashes, background processes, notifications and keystrokes name an app too.
        unless=("error_short", "error_long", "process_importance", "text", "before_text", "current_text"),
    ),
    SensorFile(
        "bluetooth_scans",
        ("bt_address", "bt_rssi"),
        _columns("string", "bt_address") + _columns("int", "bt_rssi") + _LABEL,
        scans.bluetooth,
    ),
    SensorFile(
        "wifi_scans",
        ("bssid", "rssi"),
        _columns("string", "bssid") + _columns("int", "rssi", "frequency") + _LABEL,
        scans.visible_wifi,
    ),
    SensorFile("wifi_scans", ("bssid", "mac_address"), _columns("string", "bssid"), scans.connected_wifi),
    SensorFile(
        "calls",
        ("call_type",),
        _columns("int", "call_type") + _columns("float", "call_duration") + _columns("string", "trace"),
        _calls,
    ),
    SensorFile(
        "sms", ("message_type",), _columns("int", "message_type") + _columns("string", "trace"), _messages
    ),
    SensorFile(
        "activity",
        ("activity_name", "confidence"),
        _columns("string", "activity_name", "activities") + _columns("int", "activity_type", "confidence"),
        _activity,
        logging=CHANGE,
    ),
    SensorFile(
        "activity",
        ("stationary", "automotive", "confidence"),
        _columns("int", *_IOS_FLAGS, "confidence"),
        _ios_activity,
        logging=CHANGE,
    ),
    SensorFile("environment", ("double_light_lux",), _columns("float", "double_light_lux"), _light),
)
