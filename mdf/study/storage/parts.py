"""Cutting a table's rows into its files."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from isal import isal_zlib

from mdf._utils.units import DAY_MS
from mdf.schema import Table
from mdf.study.provenance import LINE
from mdf.study.storage.manifest import DERIVED, NOBODY, Part

UNDATED = "all"
ROW_GROUP = 2**17
WIDE = 50  # columns

Place = tuple[str, str]  # owner, part name
Run = tuple[Place, int, int]  # and its rows' start and length


def runs(table: Table, rows: pl.DataFrame, derived: bool = False) -> Iterator[Run]:
    """The runs of consecutive rows that belong in one file."""
    owners, days = _owners_and_days(table, rows, derived)
    moved = np.arange(rows.height) == 0
    if owners is not None:
        moved[1:] |= owners[1:].ne_missing(owners[:-1]).to_numpy()
    if days is not None:
        moved[1:] |= days[1:] != days[:-1]
    starts = np.flatnonzero(moved)
    lengths = np.diff(starts, append=rows.height).tolist()
    start = 0
    places = zip(_places(owners, days, starts, derived), lengths, strict=True)
    for place, daily in groupby(places, lambda run: run[0]):
        length = sum(run[1] for run in daily)
        yield place, start, length
        start += length


def places_of(table: Table, rows: pl.DataFrame) -> tuple[list[Place], pl.Series]:
    """The places of rows in any order, sorted, and the list of row numbers in each."""
    owners, days = _owners_and_days(table, rows, False)
    keys = pl.DataFrame({"row": np.arange(rows.height, dtype=np.uint32)}).with_columns(
        owner=pl.lit(0) if owners is None else owners,
        month=pl.lit(0) if days is None else pl.Series(_months(days).view(np.int64)),
    )
    groups = keys.group_by("owner", "month").agg("row")["row"]
    places = _places(owners, days, groups.list.first().to_numpy(), False)
    return sorted(places), groups.gather(sorted(range(len(places)), key=places.__getitem__))


def encoded(table: Table, rows: pl.DataFrame, files: list[Run]) -> Iterator[tuple[Place, Part, memoryview]]:
    """Each run as a Parquet file. pyarrow's cost per file is a third of polars'."""
    if not files:
        return
    import pyarrow as pa
    from pyarrow import parquet

    whole = rows.to_arrow()
    times = rows[table.time_column].to_physical() if table.time_column else None
    repeating = [name for name, dtype in rows.schema.items() if dtype in (pl.String, pl.Int64)]
    is_wide = rows.width > WIDE  # sensor statistics are near-random floats, which hardly compress
    for place, start, length in files:
        sink = pa.BufferOutputStream()
        parquet.write_table(
            whole.slice(start, length),
            sink,
            row_group_size=ROW_GROUP,
            compression="none" if is_wide else "zstd",
            use_dictionary=repeating,
            column_encoding={LINE: "DELTA_BINARY_PACKED"} if LINE in rows.schema else None,
            write_statistics=not is_wide,
            store_schema=False,
        )
        content = memoryview(sink.getvalue())
        own = None if times is None else times.slice(start, length)
        span: tuple[Any, Any] = (None, None) if own is None else (own.min(), own.max())
        yield place, Part(length, *span, isal_zlib.crc32(content)), content


def _months(days: np.ndarray) -> np.ndarray:
    return days.astype("datetime64[D]").astype("datetime64[M]")


def _owners_and_days(
    table: Table, rows: pl.DataFrame, derived: bool
) -> tuple[pl.Series | None, np.ndarray | None]:
    owners = rows["participant"] if table.partitioned and "participant" in table else None
    if derived or not (table.partitioned and table.time_column):
        return owners, None
    days = rows[table.time_column].to_physical() // DAY_MS
    return owners, (days.fill_null(np.iinfo(np.int64).min) if days.has_nulls() else days).to_numpy()  # NaT


def _places(owners: pl.Series | None, days: np.ndarray | None, at: np.ndarray, derived: bool) -> list[Place]:
    who = [None] * len(at) if owners is None else owners.gather(at).to_list()
    when = [DERIVED if derived else UNDATED] * len(at)
    if days is not None:
        when = np.datetime_as_string(_months(days[at])).tolist()
    return [(owner or NOBODY, UNDATED if m == "NaT" else m) for owner, m in zip(who, when, strict=True)]
