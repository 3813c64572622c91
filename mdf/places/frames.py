"""A user's own frame of fixes, on its way in and out."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from mdf.errors import MdfError
from mdf.readers.cells import Source, spelling
from mdf.readers.tabular import SYNONYMS, Conventions, read_table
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
    """A row per fix. A frame whose columns have fitting types already is not copied."""
    frame: Any = fixes.collect() if isinstance(fixes, pl.LazyFrame) else fixes
    header = list(getattr(frame, "columns", ()))
    found = {_SPELLINGS.get(spelling(str(name)), ""): name for name in header}
    found = {name: name if name in header else found[name] for name in COLUMNS if name in found}
    if set(required) <= found.keys():
        rows = frame[list(found.values())]
        rows = rows if isinstance(rows, pl.DataFrame) else pl.from_pandas(rows)
        rows.columns = list(found)
        rows = rows.drop(c.name for c in rows if c.dtype == pl.Null and c.name not in required)
        times = rows.select(pl.col("^(fix_)?time$")).dtypes
        numbers = rows.select(pl.col("^(latitude|longitude|accuracy)$")).dtypes
        if all(kind == pl.Datetime for kind in times) and all(kind.is_numeric() for kind in numbers):
            if "participant" not in rows:
                check_one_person(map(str, header))
            return rows
    columns = [replace(TABLES["location"][name], required=name in required) for name in COLUMNS]
    sheet = read_table(frame, columns, conventions=Conventions(timezone))
    if "participant" not in sheet.rows:
        check_one_person(sheet.unused)
    return sheet.rows


def check_one_person(columns: Iterable[str]) -> None:
    """Refuse a frame with no `participant` if one of its `columns` seems to name people."""
    for name in columns:
        if name.lower().startswith(("user", "subject", "pid", "uid")):
            raise MdfError(f"If {name!r} tells people apart, rename it 'participant'. Otherwise drop it.")


def like(given: pl.DataFrame, result: pl.DataFrame) -> pl.DataFrame:
    """`result` with times in the zone of the `given` fixes, and a participant only if they had one."""
    zone, times = getattr(given.schema["time"], "time_zone", None), pl.col(TIME)
    result = result.with_columns(
        times.dt.convert_time_zone(zone) if zone else times.dt.replace_time_zone(None)
    )
    return result if "participant" in given.columns else result.drop("participant")
