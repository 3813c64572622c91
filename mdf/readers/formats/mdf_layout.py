"""The files of the published MDF archive, the names that their columns may have, and their units."""

import polars as pl

from mdf.schema import Column, Privacy

FILES = {
    **{name: name for name in ("activity", "audio", "battery", "display", "location", "weather", "cells")},
    **{name: name for name in ("wifi_scans", "wifi_p2p_scans", "running_apps", "installed_apps")},
    **{name: name for name in ("multimedia", "calls", "sms")},
    "bt_scan": "bluetooth_scans",
    "bt_conn": "bluetooth_connections",
    "apps_usage": "app_usage",
    "calendar_current_events": "calendar",
    "hardware_info": "hardware",
    "environment_sensors": "environment",
    "motion_sensors": "motion",
    "position_sensors": "position",
}
SYNONYMS = {
    "time": ("timestamp",),
    "latitude": ("lat",),
    "longitude": ("lon", "lng"),
    "notification_volume": ("notifications_volume",),
    "bluetooth_sco": ("bt_sco_connected",),
    "microphone_muted": ("mic_muted",),
    "headset_on": ("headset_connected",),
    "charging": ("plugged",),
    "code": ("weather_id", "weather_code"),
    "temperature": ("temp",),
    "temperature_min": ("temp_min",),
    "temperature_max": ("temp_max",),
    "address": ("mac", "mac_address", "bt_address"),
    "bssid": ("mac", "mac_address"),
    "rssi": ("dbm",),
    "major_class": ("bt_class", "device_class"),
    "technology": ("type", "cell_type"),
    "cell": ("id", "cell_id"),
    "app": ("package", "package_name"),
    "last_used": ("last_time_used",),
    "foreground_time": ("total_time_in_foreground",),
    "series_start": ("start", "start_date"),
    "series_end": ("end", "end_date"),
    "wifi_address": ("wifi_mac",),
    "wifi_p2p_address": ("wifi_p2p_mac",),
    "bluetooth_address": ("bt_mac", "bluetooth_mac"),
    "number": ("phone_number", "address"),
    "has_url": ("contains_url",),
}
# Columns that are read only to work out ours.
INPUTS = {
    "battery": (Column("charging", "string", Privacy.MEASURE),),
    "sms": (Column("sent", "bool", Privacy.MEASURE),),
}
NOT_READ = {"battery": ("plugged",), "calendar": ("busy",), "calls": ("other",), "sms": ("other",)}
_CHARGERS = {"1": "ac", "2": "usb", "4": "wireless", "ac": "ac", "usb": "usb", "wireless": "wireless"}
_PLUGGED = dict.fromkeys([*_CHARGERS, "true"], True) | dict.fromkeys(["0", "false", "not", "no"], False)


def in_our_terms(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Typed rows with ContextKit's codes and units turned into the table's."""
    present = set(rows.columns)
    if "charging" in present:
        word = pl.col("charging").str.to_lowercase().str.strip_suffix(".0")
        charger = word.replace_strict(_CHARGERS, default=None)
        return rows.with_columns(
            plugged=word.replace_strict(_PLUGGED, default=None),
            charger=pl.coalesce(*present & {"charger"}, charger),
        )
    if "sent" in present and "incoming" not in present:
        return rows.with_columns(incoming=~pl.col("sent"))
    if "foreground_time" in present:
        return rows.with_columns(pl.col("foreground_time") / 1000)
    if table == "calendar":
        has_event = pl.col("series_start").is_not_null() if "series_start" in present else pl.lit(True)
        return rows.with_columns(busy=pl.when(has_event).then(True))
    if table in ("environment", "motion", "position"):
        # An axis with no samples has -1 for every statistic, its variance among them.
        axes = {name.removesuffix("_population_variance") for name in present if "_population_" in name}
        return rows.with_columns(
            pl.when(pl.col(f"{axis}_population_variance").ne_missing(-1)).then(pl.col(f"^{axis}_.*$"))
            for axis in axes
        )
    return rows
