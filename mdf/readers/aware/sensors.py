"""How each AWARE sensor is recognised, and what its lines mean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from mdf.privacy.pseudonyms import PLACEHOLDERS
from mdf.readers.aware.calls import calls
from mdf.schema import Column, Privacy
from mdf.schema.declaration import Kind
from mdf.schema.sensors import ACTIVITIES

Passes = Callable[[], Iterator[pl.DataFrame]]  # each call reads the file again, a piece at a time
Frames = Iterator[pl.DataFrame]

# Items are stamped one by one as a scan finds them. A Bluetooth inquiry lasts about 12 s.
BLUETOOTH_GAP_MS, WIFI_GAP_MS, LONGEST_SCAN_MS = 15_000, 2_000, 30_000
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


@dataclass(frozen=True)
class Sensor:
    """A file is this sensor's if it has all the `marks` and none of `unless`. Only `columns` are read."""

    table: str
    marks: tuple[str, ...]
    columns: tuple[Column, ...]
    convert: Callable[[Passes], Frames]
    unless: tuple[str, ...] = ()


def _columns(kind: Kind, *names: str) -> tuple[Column, ...]:
    # Text is read as an identifier, so that one that a spreadsheet rounded is noticed.
    return tuple(
        Column(name, kind, Privacy.IDENTIFIER if kind == "string" else Privacy.MEASURE) for name in names
    )


def _mapped(
    passes: Passes, values: dict[str, pl.Expr | str], unless: pl.Expr | None = None, why: str = ""
) -> Frames:
    reason = (
        pl.col("_reason") if unless is None else pl.coalesce("_reason", pl.when(unless).then(pl.lit(why)))
    )
    return (rows.select("time", "device", "_line", "_lines", _reason=reason, **values) for rows in passes())


def _locations(passes: Passes) -> Frames:
    names = ("latitude", "longitude", "bearing", "speed", "altitude")
    return _mapped(passes, {name: f"double_{name}" for name in names} | {"accuracy": pl.col("accuracy")})


def _screen(passes: Passes) -> Frames:
    """iOS logs only locks and unlocks, so those too say whether the screen is on."""
    status = pl.col("screen_status")
    state = status.replace_strict({0: "off", 1: "on", 2: "off", 3: "on"}, default=None)
    return _mapped(
        passes, {"state": state, "unlocked": status == 3}, state.is_null(), "unknown screen status"
    )


def _battery(passes: Passes) -> Frames:
    status, scale, adaptor = pl.col("battery_status"), pl.col("battery_scale"), pl.col("battery_adaptor")
    level = pl.col("battery_level") / pl.when(scale > 0).then(scale).otherwise(100)
    # Old iOS clients run down under status 1, which is rare elsewhere; the others run down under 3.
    evidence = (status == 1).cast(pl.Int64) - ((status == 3) & (level < FULL)).cast(pl.Int64)
    votes = pl.concat(rows.group_by("device").agg(vote=evidence.sum()) for rows in passes())
    old = votes.group_by("device").sum().filter(pl.col("vote") > 0)["device"]
    is_old = pl.col("device").is_in(old.implode())
    plugged = (
        pl.when(status.is_in([2, 5]))
        .then(True)
        .when(status == 3)
        .then(is_old & (level >= FULL))
        .when(status == 4)
        .then((adaptor > 0).fill_null(False))
        .when(is_old & (status == 1))
        .then(False)
    )
    return _mapped(passes, {"level": level, "plugged": plugged, "charger": pl.when(plugged).then(adaptor)})


def _apps(passes: Passes) -> Frames:
    return _mapped(passes, {"app": "package_name"})


def _in_scans(passes: Passes, gap_ms: int) -> Passes:
    """The same rows, each with the time of its scan's first item, however the file is ordered."""
    stamps = pl.concat(rows.select("device", "time").drop_nulls().unique() for rows in passes())
    ms = pl.col("time").dt.epoch("ms")
    begins = ((ms.diff() > gap_ms) | (pl.col("device") != pl.col("device").shift())).fill_null(True)
    # Sightings that never pause are cut into scans, and not taken for a single one.
    turn = (ms - pl.when(begins).then(ms).forward_fill()) // LONGEST_SCAN_MS
    starts = stamps.sort("device", "time").filter(begins | (turn != turn.shift()))
    starts = starts.with_columns(_start="time").sort("time")

    def again() -> Frames:
        for rows in passes():
            placed = rows.sort("time").join_asof(starts, on="time", by="device", check_sortedness=False)
            yield placed.with_columns(time=pl.coalesce("_start", "time")).sort("_line")

    return again


def _scans(passes: Passes, gap_ms: int, item: str, values: dict[str, str]) -> Frames:
    """A line with no address is an empty scan, unless the radio was off or the scan has items."""
    is_seen = pl.col(values[item]).is_not_null()
    seen: dict[str, pl.Expr | str] = {ours: pl.when(is_seen).then(theirs) for ours, theirs in values.items()}
    is_off = pl.col("label").str.to_lowercase() == "disabled"
    is_marker = is_off.fill_null(False) | is_seen.any().over("device", "time")
    return _mapped(_in_scans(passes, gap_ms), seen, ~is_seen & is_marker, "a radio's status, not a scan")


def _bluetooth(passes: Passes) -> Frames:
    return _scans(passes, BLUETOOTH_GAP_MS, "address", {"address": "bt_address", "rssi": "bt_rssi"})


def _visible_wifi(passes: Passes) -> Frames:
    return _scans(passes, WIFI_GAP_MS, "bssid", {name: name for name in ("bssid", "rssi", "frequency")})


def _connected_wifi(passes: Passes) -> Frames:
    is_absent = pl.col("bssid").str.to_lowercase().str.contains(PLACEHOLDERS).fill_null(True)
    return _mapped(passes, {"bssid": "bssid", "connected": pl.lit(True)}, is_absent, "no access point")


def _calls(passes: Passes) -> Frames:
    yield calls(pl.concat(passes()))


def _messages(passes: Passes) -> Frames:
    incoming = pl.col("message_type").replace_strict({1: True, 2: False}, default=None)
    return _mapped(passes, {"number": "trace", "incoming": incoming})


def _activity(passes: Passes) -> Frames:
    """The likeliest activity has its confidence; others have theirs if `activities` lists them."""
    likeliest = pl.coalesce(
        pl.col("activity_name").str.to_lowercase().replace_strict(_ACTIVITY_NAMES, default=None),
        pl.col("activity_type").replace_strict(_ACTIVITY_TYPES, default=None),
    )

    def confidence(name: str) -> pl.Expr:
        entry = pl.col("activities").str.extract(rf"\{{[^{{}}]*\b{name}\b[^{{}}]*\}}", 0)
        listed = entry.str.extract(r"confidence\W+(\d{1,3})").cast(pl.Int64)
        return pl.when(likeliest == name).then("confidence").otherwise(listed)

    return _mapped(passes, {n: confidence(n) for n in ACTIVITIES}, likeliest.is_null(), "unknown activity")


def _light(passes: Passes) -> Frames:
    """Statistics per minute, as in `environment`, stamped with the minute's last sample."""
    lux, minute = pl.col("double_light_lux"), pl.col("time").dt.truncate("1m").alias("minute")
    is_bad = (lux < 0).fill_null(True)
    bounds = (pl.col("time").max(), pl.col("_line").min(), pl.col("_lines").sum())
    parts = []
    for rows in _mapped(passes, {"double_light_lux": lux}, is_bad, "no illuminance"):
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
SENSORS = (
    Sensor(
        "location",
        _POSITION,
        _columns("float", *_POSITION, "double_bearing", "double_speed", "double_altitude", "accuracy"),
        _locations,
    ),
    Sensor("display", ("screen_status",), _columns("int", "screen_status"), _screen),
    Sensor(
        "battery",
        ("battery_level", "battery_status"),
        _columns("int", "battery_status", "battery_adaptor")
        + _columns("float", "battery_level", "battery_scale"),
        _battery,
    ),
    Sensor(
        "app_events",
        ("package_name", "is_system_app"),
        _columns("string", "package_name"),
        _apps,
        # Crashes, background processes, notifications and keystrokes name an app too.
        unless=("error_short", "error_long", "process_importance", "text", "before_text", "current_text"),
    ),
    Sensor(
        "bluetooth_scans",
        ("bt_address", "bt_rssi"),
        _columns("string", "bt_address") + _columns("int", "bt_rssi") + _LABEL,
        _bluetooth,
    ),
    Sensor(
        "wifi_scans",
        ("bssid", "rssi"),
        _columns("string", "bssid") + _columns("int", "rssi", "frequency") + _LABEL,
        _visible_wifi,
    ),
    Sensor("wifi_scans", ("bssid", "mac_address"), _columns("string", "bssid"), _connected_wifi),
    Sensor(
        "calls",
        ("call_type",),
        _columns("int", "call_type") + _columns("float", "call_duration") + _columns("string", "trace"),
        _calls,
    ),
    Sensor(
        "sms", ("message_type",), _columns("int", "message_type") + _columns("string", "trace"), _messages
    ),
    Sensor(
        "activity",
        ("activity_name", "confidence"),
        _columns("string", "activity_name", "activities") + _columns("int", "activity_type", "confidence"),
        _activity,
    ),
    Sensor("environment", ("double_light_lux",), _columns("float", "double_light_lux"), _light),
)
