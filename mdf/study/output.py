"""Writing frames to the user's CSV and Parquet files."""

from pathlib import Path
from typing import IO

import polars as pl

from mdf._utils.batching import BATCH_CELLS, rows_within
from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike, replacing
from mdf._utils.units import MINUTE_MS
from mdf.study.clock import Clock
from mdf.study.storage.manifest import MANIFEST

# A spreadsheet runs text that starts like this. One more apostrophe keeps it text, and import drops that one.
FORMULA_START = r"'*\s*[=+\-@\t\r]"
CSV_BATCH_CELLS = BATCH_CELLS // 2  # a time with its offset takes several copies to spell


def write_frame(frame: pl.DataFrame | pl.LazyFrame, out: PathLike, clock: Clock | None = None) -> int:
    """Write a .csv or .parquet file, whole or not at all, in bounded memory. Returns the number of rows.

    In CSV, instants are ISO 8601 with the offset that `clock` gives (else +00:00), durations are seconds,
    and text that a spreadsheet would run as a formula gains a leading apostrophe.
    """
    path, rows = check_destination(out), frame.lazy()
    with replacing(path) as scratch:
        with scratch.open("wb") as file:
            if path.suffix.lower() != ".parquet":
                return _write_csv(rows, file, clock)
            rows.sink_parquet(file)
        return pl.scan_parquet(scratch, glob=False).select(pl.len()).collect().item()


def _write_csv(rows: pl.LazyFrame, file: IO[bytes], clock: Clock | None) -> int:
    schema, written = rows.collect_schema(), 0
    _as_text(schema.to_frame(), clock).write_csv(file)
    for batch in rows.collect_batches(chunk_size=rows_within(CSV_BATCH_CELLS, len(schema))):
        _as_text(batch, clock).write_csv(file, include_header=False)
        written += batch.height
    return written


def check_destination(out: PathLike, suffixes: tuple[str, ...] = (".csv", ".parquet")) -> Path:
    """Refuse a file that `write_frame` would refuse. Call it before long work."""
    path = Path(out)
    if path.suffix.lower() not in suffixes:
        raise MdfError(
            f"Cannot tell how to write {path}. Give it a name that ends in {' or '.join(suffixes)}."
        )
    for folder in path.absolute().parent.resolve().joinpath(path.name).parents:
        if _is_study(folder):
            raise MdfError(
                f"{path} is inside the study {folder}, which mdf alone arranges. Write it elsewhere."
            )
    return path


def _is_study(folder: Path) -> bool:
    """Many programs write a manifest.json, so this looks for a key that only mdf's has."""
    return (folder / MANIFEST).is_file() and b'"phone_region"' in (folder / MANIFEST).read_bytes()


def _as_text(rows: pl.DataFrame, clock: Clock | None) -> pl.DataFrame:
    def spelled(column: pl.Series) -> pl.Series:
        if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
            return _with_offset(rows, column.name, clock or Clock())
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            return _escape_formulas(column.cast(pl.String))
        if column.dtype == pl.Duration:
            return column.dt.total_milliseconds() / 1000
        return column.fill_nan(None) if column.dtype.is_float() else column

    names = _escape_formulas(pl.Series(rows.columns, dtype=pl.String))
    return pl.DataFrame([spelled(column).alias(name) for column, name in zip(rows, names, strict=True)])


def _escape_formulas(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^({FORMULA_START})", "'$1")


def _with_offset(rows: pl.DataFrame, name: str, clock: Clock) -> pl.Series:
    """A column of instants as ISO 8601 text in local time, such as 2024-03-04T09:00:00.000+01:00."""
    intervals = clock.intervals if "participant" in rows.columns else None
    utc = rows[name].dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    local = Clock(clock.zone or "UTC", intervals).local(rows, name)
    minutes = (local - utc).dt.total_minutes()
    offsets = {
        m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.unique().drop_nulls()
    }
    wall = utc + (minutes * MINUTE_MS).cast(pl.Duration("ms"))
    suffixes = minutes.replace_strict(offsets, default=None, return_dtype=pl.String)
    return wall.dt.to_string("%Y-%m-%dT%H:%M:%S%.3f") + suffixes
