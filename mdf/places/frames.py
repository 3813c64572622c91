"""A user's own frame of fixes, on its way in and out."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from typing import Any

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.cells import Source, as_polars, read_cells, spelling
from mdf.readers.people import check_one_person
from mdf.readers.tabular import SYNONYMS, Conventions, type_cells
from mdf.schema import TABLES, TIME

COLUMNS = ("participant", "time", "latitude", "longitude", "accuracy", "fix_time", "device")
_SPELLINGS = {spelling(theirs): ours for ours in COLUMNS for theirs in (ours, *SYNONYMS.get(ours, ()))}


def as_fixes(fixes: Source, timezone: str | None = None) -> pl.DataFrame:
    """The columns that matter, typed, without unreadable rows."""
    rows = typed(fixes, ("time", "latitude", "longitude"), timezone)
    rows = rows.filter(pl.col("_reason").is_null()).drop("^_.*$") if "_reason" in rows else rows
    rows = rows.drop_nulls("time") if rows["time"].has_nulls() else rows
    typical = rows.head(1000).select(pl.col("latitude", "longitude").abs().fill_nan(None).median())
    if (typical["latitude"].item() or 0) > 90 or (typical["longitude"].item() or 0) > 180:
        raise MdfError("The fixes are not in degrees, or latitude and longitude are swapped. Convert them.")
    return rows


def typed(fixes: Source, required: Collection[str], timezone: str | None = None) -> pl.DataFrame:
    """A row per fix. A polars frame whose columns have fitting types already is not copied."""
    frame: Any = fixes
    if (
        hasattr(frame, "loc") and "participant" in frame
    ):  # the other columns need not be converted from pandas
        frame = frame[[name for name in frame.columns if spelling(str(name)) in _SPELLINGS]]
        frame = as_polars(frame).collect()
    cells = cache(partial(read_cells, frame, _SPELLINGS))  # which a typed polars frame never needs
    given = {c.name: c for c in (frame if isinstance(frame, pl.DataFrame) else cells().named(cells().header))}
    found = {_SPELLINGS.get(spelling(name), ""): name for name in given}
    found = {name: name if name in given else found[name] for name in COLUMNS if name in found}
    rows = pl.DataFrame({ours: given[theirs] for ours, theirs in found.items()})
    rows = rows.drop(c.name for c in rows if not c.count() and c.name not in (*required, "participant"))
    times = rows.select(pl.col("^(fix_)?time$")).dtypes
    numbers = rows.select(pl.col("^(latitude|longitude|accuracy)$")).dtypes
    fits = all(kind == pl.Datetime for kind in times) and all(kind.is_numeric() for kind in numbers)
    if not (fits and set(required) <= found.keys()):
        columns = [replace(TABLES["location"][name], required=name in required) for name in COLUMNS]
        rows = type_cells(cells(), columns, conventions=Conventions(timezone)).rows
    if "participant" not in rows.columns:
        others = (column for name, column in given.items() if name not in found.values())
        check_one_person("The table of fixes", others, rows)
    return rows


def like(given: pl.DataFrame, result: pl.DataFrame) -> pl.DataFrame:
    """`result` with times in the zone of the `given` fixes, and a participant only if they had one."""
    zone, times = getattr(given.schema["time"], "time_zone", None), pl.col(TIME)
    result = result.with_columns(
        times.dt.convert_time_zone(zone) if zone else times.dt.replace_time_zone(None)
    )
    return result if "participant" in given.columns else result.drop("participant")
