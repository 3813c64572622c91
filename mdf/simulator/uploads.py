"""Cutting a phone's lines into uploads, and counting what was written."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from mdf.simulator.archive import zip_bytes
from mdf.simulator.clock import START_MS, TIMEZONE

SMALLEST, LARGEST = 2_000_000, 5_000_000  # unpacked bytes


def cut_uploads(blocks: Iterable[pl.DataFrame], on_wifi: np.ndarray) -> Iterator[pl.DataFrame]:
    """Regroup an install's lines. A phone uploads on Wi-Fi once it has 2 MB, or at 5 MB regardless."""
    pending = pl.DataFrame()
    for block in blocks:
        sized = block.with_columns(bytes=pl.col("line").str.len_bytes().cast(pl.Int64) + 1)
        pending = pl.concat([pending, sized], rechunk=True) if len(pending) else sized.rechunk()
        # Enough is held back that the last upload, too, is of the usual size.
        while pending["bytes"].sum() > LARGEST + SMALLEST:
            upload, pending = _cut(pending, on_wifi)
            yield upload
    if pending["bytes"].sum() > LARGEST:
        upload, pending = _cut(pending, on_wifi)
        yield upload
    yield pending


def _cut(lines: pl.DataFrame, on_wifi: np.ndarray) -> tuple[pl.DataFrame, pl.DataFrame]:
    minute = lines["minute"].to_numpy()
    first = minute.min()
    written = np.bincount(minute - first, lines["bytes"].to_numpy()).cumsum()
    allowed = first + np.flatnonzero(
        (written >= SMALLEST) & (written <= min(LARGEST, written[-1] - SMALLEST))
    )
    last = allowed[on_wifi[allowed].argmax()] if on_wifi[allowed].any() else allowed[-1]
    return lines[np.flatnonzero(minute <= last)], lines[np.flatnonzero(minute > last)]


def write_upload(folder: Path, device: str, lines: pl.DataFrame, resend: bool) -> pl.DataFrame:
    """Write one zip, twice if `resend`, and return what each copy holds by `upload`, `file` and `fate`."""
    counts = lines.group_by("file", "fate").agg(pl.col("rows", "bytes").sum(), lines=pl.len())
    text = io.BytesIO()
    lines.sort("file", maintain_order=True).select("line").write_csv(
        text, include_header=False, quote_style="never"
    )
    files = counts.group_by("file").agg(pl.col("bytes").sum()).sort("file")
    edges = pairwise([0, *files["bytes"].cum_sum()])
    members = {
        file: text.getbuffer()[start:end] for file, (start, end) in zip(files["file"], edges, strict=True)
    }
    sent = START_MS // 1000 + 60 * (int(lines["minute"].to_numpy().max()) + 1)
    archive = zip_bytes(members, datetime.fromtimestamp(sent, ZoneInfo(TIMEZONE)))

    repeated = counts.with_columns(pl.col("fate").replace("kept", "duplicate"))
    copies = []
    for delay, held in ((0, counts), (30, repeated))[: 1 + resend]:
        name = f"{device}_{sent + delay}.zip"
        (folder / name).write_bytes(archive)
        copies.append(held.with_columns(upload=pl.lit(name)))
    return pl.concat(copies)
