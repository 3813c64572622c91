"""Bluetooth and Wi-Fi: AWARE logs a line per item, and lines about the radio itself among them."""

import polars as pl

from mdf.privacy.pseudonyms import PLACEHOLDERS
from mdf.readers.formats.aware.lines import Frames, ReadFile, convert_lines, is_labelled
from mdf.schema import TIME
from mdf.schema.sensors import NO_NETWORK, RADIO_STATES, RADIO_STATUS

# Items are stamped one by one as a scan finds them. A Bluetooth inquiry lasts about 12 s.
BLUETOOTH_GAP_MS, WIFI_GAP_MS, LONGEST_SCAN_MS = 15_000, 2_000, 30_000
LONGEST_LABELLED_MS = 300_000  # a label from further back was left over from an earlier scan


def _labelled_start() -> pl.Expr:
    """When the scan began, if the line's `label` says so."""
    start = pl.col("label").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    is_recent = (pl.col("time").dt.epoch("ms") - start).is_between(0, LONGEST_LABELLED_MS)
    return pl.when(is_recent).then(start).cast(TIME)


def _in_scans(read_file: ReadFile, gap_ms: int) -> ReadFile:
    """The same rows, each with the time of its scan's label or first item, however the file is ordered."""
    stamps = pl.concat(rows.select("device", "time").drop_nulls().unique() for rows in read_file())
    ms = pl.col("time").dt.epoch("ms")
    begins = ((ms.diff() > gap_ms) | (pl.col("device") != pl.col("device").shift())).fill_null(True)
    # Sightings that never pause are cut into scans, and not taken for a single one.
    turn = (ms - pl.when(begins).then(ms).forward_fill()) // LONGEST_SCAN_MS
    starts = stamps.sort("device", "time").filter(begins | (turn != turn.shift()))
    starts = starts.with_columns(_start="time").sort("time")

    def again() -> Frames:
        for rows in read_file():
            placed = rows.sort("time").join_asof(starts, on="time", by="device", check_sortedness=False)
            yield placed.with_columns(time=pl.coalesce(_labelled_start(), "_start", "time")).sort("_line")

    return again


def _scans(read_file: ReadFile, gap_ms: int, item: str, values: dict[str, str]) -> Frames:
    """A line with no address is an empty scan, unless the radio was off or the scan has items."""
    is_status = is_labelled(*RADIO_STATES, column=values[item])
    is_seen = pl.col(values[item]).is_not_null() & ~is_status
    seen: dict[str, pl.Expr | str] = {ours: pl.when(is_seen).then(theirs) for ours, theirs in values.items()}
    is_marker = is_status | is_labelled(*RADIO_STATES) | is_seen.any().over("device", "time")
    return convert_lines(_in_scans(read_file, gap_ms), seen, ~is_seen & is_marker, RADIO_STATUS)


def bluetooth(read_file: ReadFile) -> Frames:
    return _scans(read_file, BLUETOOTH_GAP_MS, "address", {"address": "bt_address", "rssi": "bt_rssi"})


def visible_wifi(read_file: ReadFile) -> Frames:
    return _scans(read_file, WIFI_GAP_MS, "bssid", {name: name for name in ("bssid", "rssi", "frequency")})


def connected_wifi(read_file: ReadFile) -> Frames:
    is_absent = pl.col("bssid").str.to_lowercase().str.contains(PLACEHOLDERS).fill_null(True)
    is_absent |= is_labelled(*RADIO_STATES, column="bssid")
    return convert_lines(read_file, {"bssid": "bssid", "connected": pl.lit(True)}, is_absent, NO_NETWORK)
