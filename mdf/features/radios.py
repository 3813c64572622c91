"""Features of what the radios see: Bluetooth, Wi-Fi and cells."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from mdf._utils.units import DAY_MS, HOUR_MS, SECOND_MS
from mdf.features.data import Data
from mdf.features.declaration import (
    AT,
    MINUTES,
    Feature,
    Sensor,
    View,
    columns_of,
    count,
    distinct,
    most_repeats,
)
from mdf.features.episodes import episodes, stretches
from mdf.study.logs.silence import held_until, sampled_spans
from mdf.study.timeline import LANE, Spans

OWN_SHARE, OWN_HOURS = 0.5, 12  # of the hours with a scan, in which an own device is seen
LONGEST_CONNECTION = 7 * DAY_MS

_OWN = (
    "A device is the participant's own if it was seen in at least half of the hours with a scan, and "
    f"in {OWN_HOURS} or more (RAPIDS clusters scan counts instead). "
    "Someone whose scans were all empty has nulls."
)


def _bluetooth_scans(data: Data) -> pl.DataFrame:
    return data.rows("bluetooth_scans", "address")


def _wifi_rows(data: Data) -> pl.DataFrame:
    """A row `is_link` if it only names the connected network, in a log whose scans do not flag that."""
    rows = data.rows("wifi_scans", "bssid", "connected", "rssi")
    is_link = (pl.col("connected") & pl.col("rssi").is_null()).fill_null(False)
    if rows.select(is_link.any()).item():
        is_link &= pl.col("connected").all().over(AT // LANE)
    return rows.with_columns(is_link=is_link)


def _timed_apart(data: Data, is_link: bool) -> pl.DataFrame:
    """Wi-Fi's links or its scans. Where a log has both, one kind does not end the other."""
    every = data.once(_wifi_rows)
    rows = every.filter(is_link=is_link) if is_link or every["is_link"].any() else every
    if rows.height == every.height:
        return rows
    period = SECOND_MS * (data.source.schema("wifi_scans").period or 0)
    return rows.with_columns(end=held_until(rows["at"].to_numpy(), period))


def _wifi_scans(data: Data) -> pl.DataFrame:
    return data.once(_timed_apart, False)


def _scanning(data: Data) -> Spans:
    scans = _wifi_scans(data)
    return sampled_spans(scans["at"].to_numpy(), scans["end"].to_numpy())[False]


def _wifi_links(data: Data) -> pl.DataFrame:
    links = data.once(_timed_apart, True)
    if links.is_empty():
        return _any_per_scan(_wifi_scans(data), "connected")
    flagged = _any_per_scan(_wifi_scans(data), "connected").drop_nulls("connected")
    return flagged.merge_sorted(_any_per_scan(links, "connected"), "at")


def _sightings(scans: Callable[[Data], pl.DataFrame], item: str, data: Data) -> pl.DataFrame:
    # Integers make the many distinct counts cheap.
    code = pl.when(pl.col(item).is_not_null()).then(pl.col(item).hash())
    rows = scans(data).select("at", item=code, who=AT // LANE, hour=AT % LANE // HOUR_MS)
    scanned = rows.group_by("who").agg(scanned=pl.col("hour").n_unique())
    seen = rows.group_by("who", "item").agg(hours=pl.col("hour").n_unique()).join(scanned, on="who")
    is_own = pl.col("hours") >= (OWN_SHARE * pl.col("scanned")).clip(OWN_HOURS)
    own = seen.filter(is_own).select("who", "item", own=True)
    return rows.join(own, on=["who", "item"], how="left", maintain_order="left").with_columns(
        pl.col("own").fill_null(False)
    )


def _scan_features(noun: str) -> Iterator[Feature]:
    item, own = pl.col("item"), pl.col("own")
    yield count("scans", "Scans, empty ones included", AT.n_unique(), "item")
    for prefix, whose, items in (
        ("", "", item),
        ("own_", "own ", item.filter(own)),
        ("other_", "other ", item.filter(~own)),
    ):
        yield count(f"{prefix}devices", f"Distinct {whose}{noun}s", distinct(items), "item")
        yield count(f"{prefix}sightings", f"Sightings of {whose}{noun}s", items.count(), "item")
        yield count(
            f"{prefix}top_device_scans",
            f"Scans that saw the most seen {whose}{noun}",
            most_repeats(items),
            "item",
        )


def _bluetooth_links(data: Data) -> pl.DataFrame:
    changes = data.load("bluetooth_connections", ["address"]).with_columns(on=pl.col("address").is_not_null())
    return episodes(stretches(data, changes, LONGEST_CONNECTION, LONGEST_CONNECTION, data.present()))


def _any_per_scan(rows: pl.DataFrame, flag: str) -> pl.DataFrame:
    """One row per scan, in which `flag` is true if it is for any item."""
    return rows.group_by(AT.set_sorted(), maintain_order=True).agg(pl.col("end", flag).max())


def _minutes_of(flag: str, definition: str) -> Feature:
    return Feature(f"{flag}_minutes", "min", definition, MINUTES.filter(flag).sum(), needs=flag, zero=True)


def minutes_flagged(table: str, flag: str, definition: str) -> View:
    """The feature `<flag>_minutes`: the time for which scans held an item with that flag."""
    return View(partial(_flagged, table, flag), (_minutes_of(flag, definition),), intervals=True)


def _flagged(table: str, flag: str, data: Data) -> pl.DataFrame:
    return _any_per_scan(data.rows(table, flag), flag)


BLUETOOTH = Sensor(
    "bluetooth",
    "bluetooth_scans",
    _OWN,
    (
        View(partial(_sightings, _bluetooth_scans, "address"), tuple(_scan_features("device"))),
        View(
            _bluetooth_links,
            (Feature("connected_minutes", "min", "Time connected to any device", MINUTES.sum(), zero=True),),
            intervals=True,
            table="bluetooth_connections",
        ),
    ),
)
WIFI = Sensor(
    "wifi",
    "wifi_scans",
    "Own access points are told as own Bluetooth devices are. A row that only names the connected network "
    "is no scan.",
    (
        View(
            partial(_sightings, _wifi_scans, "bssid"),
            tuple(_scan_features("access point")),
            observed=_scanning,
        ),
        View(_wifi_links, (_minutes_of("connected", "Time connected"),), intervals=True),
    ),
)
CELLS = Sensor(
    "cells",
    "cells",
    "Mobile network cells in range.",
    (
        View(
            columns_of("cells", "cell"),
            (
                count("distinct", "Distinct cells", distinct(pl.col("cell")), "cell"),
                count(
                    "top_cell_scans",
                    "Scans that saw the most seen cell",
                    most_repeats(pl.col("cell")),
                    "cell",
                ),
            ),
        ),
    ),
)
