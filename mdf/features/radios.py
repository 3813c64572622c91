"""Features of what the radios see: Bluetooth, Wi-Fi and cells."""

from collections.abc import Iterator
from functools import partial

import polars as pl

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
from mdf.features.episodes import episodes
from mdf.study.timeline import LANE
from mdf.units import DAY_MS, HOUR_MS

OWN_SHARE, OWN_HOURS = 0.5, 12  # of the hours with a scan, in which an own device is seen
LONGEST_CONNECTION = 7 * DAY_MS

_OWN = (
    "A device is the participant's own if it was seen in at least half of the hours with a scan, and "
    f"in {OWN_HOURS} or more (RAPIDS clusters scan counts instead). "
    "Someone whose scans were all empty has nulls."
)


def _sightings(table: str, item: str, data: Data) -> pl.DataFrame:
    # Integers make the many distinct counts cheap.
    code = pl.when(pl.col(item).is_not_null()).then(pl.col(item).hash())
    rows = data.rows(table, item).select("at", item=code, who=AT // LANE, hour=AT % LANE // HOUR_MS)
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
    return episodes(data, changes, LONGEST_CONNECTION, LONGEST_CONNECTION)


def _any_per_scan(table: str, flag: str, data: Data) -> pl.DataFrame:
    """One row per scan, in which `flag` is true if it is for any item."""
    return (
        data.rows(table, flag).group_by(AT.set_sorted(), maintain_order=True).agg(pl.col("end", flag).max())
    )


def minutes_flagged(table: str, flag: str, definition: str) -> View:
    """The feature `<flag>_minutes`: the time for which scans held an item with that flag."""
    minutes = Feature(f"{flag}_minutes", "min", definition, MINUTES.filter(flag).sum(), needs=flag)
    return View(partial(_any_per_scan, table, flag), (minutes,), intervals=True)


BLUETOOTH = Sensor(
    "bluetooth",
    "bluetooth_scans",
    _OWN,
    (
        View(partial(_sightings, "bluetooth_scans", "address"), tuple(_scan_features("device"))),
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
    "Own access points are told as own Bluetooth devices are.",
    (
        View(partial(_sightings, "wifi_scans", "bssid"), tuple(_scan_features("access point"))),
        minutes_flagged("wifi_scans", "connected", "Time connected"),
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
