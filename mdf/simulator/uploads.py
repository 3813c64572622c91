"""Cutting a phone's lines into uploads, and counting what was written."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from mdf.simulator.archive import zip_bytes
from mdf.simulator.clock import START_MS, TIMEZONE

SMALLEST, LARGEST = 2_000_000, 5_000_000  # unpacked bytes

size = pl.col("line").str.len_bytes().cast(pl.Int64) + 1


def cut_uploads(blocks: Iterable[pl.DataFrame], on_wifi: np.ndarray) -> Iterator[pl.DataFrame]:
    """Regroup an install's lines. A phone uploads on Wi-Fi once it has 2 MB, or at 5 MB regardless."""
    pending = pl.DataFrame()
    for block in blocks:
        pending = pl.concat([pending, block]) if len(pending) else block
        # Enough is held back that the last upload, too, is of the usual size.
        while pending.select(size.sum()).item() > LARGEST + SMALLEST:
            upload, pending = _cut(pending, on_wifi)
            yield upload
    if pending.select(size.sum()).item() > LARGEST:
        upload, pending = _cut(pending, on_wifi)
        yield upload
    yield pending


def _cut(lines: pl.DataFrame, on_wifi: np.ndarray) -> tuple[pl.DataFrame, pl.DataFrame]:
    minute = lines["minute"].to_numpy()
    first = minute.min()
    written = np.bincount(minute - first, lines.select(size).to_series().to_numpy()).cumsum()
    allowed = first + np.flatnonzero(
        (written >= SMALLEST) & (written <= min(LARGEST, written[-1] - SMALLEST))
    )
    last = allowed[on_wifi[allowed].argmax()] if on_wifi[allowed].any() else allowed[-1]
    return lines.filter(minute <= last), lines.filter(minute > last)


def write_upload(folder: Path, device: str, lines: pl.DataFrame, resend: bool) -> pl.DataFrame:
    """Write one zip, twice if `resend`, and return what each copy holds by `upload`, `file` and `fate`."""
    texts = lines.group_by("file").agg(pl.col("line").str.join("\n").cast(pl.Binary)).sort("file")
    members = {file: text + b"\n" for file, text in texts.iter_rows()}
    sent = START_MS // 1000 + 60 * (int(lines["minute"].to_numpy().max()) + 1)
    archive = zip_bytes(members, datetime.fromtimestamp(sent, ZoneInfo(TIMEZONE)))

    counts = lines.group_by("file", "fate").agg(pl.col("rows").sum(), lines=pl.len(), bytes=size.sum())
    repeated = counts.with_columns(pl.col("fate").replace("kept", "duplicate"))
    copies = []
    for delay, held in ((0, counts), (30, repeated))[: 1 + resend]:
        name = f"{device}_{sent + delay}.zip"
        (folder / name).write_bytes(archive)
        copies.append(held.with_columns(upload=pl.lit(name)))
    return pl.concat(copies)
