"""Cutting a phone's log lines into zipped uploads, and counting what was written."""

import io
import struct
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from isal import isal_zlib

from mdf.simulator.lives.calendar import START_MS, TIMEZONE

SMALLEST, LARGEST = 2_000_000, 5_000_000  # unpacked bytes


ZIP_VERSION, DEFLATED = 20, 8
LEVEL = 3  # at 1 and 2, isal's bytes differ now and then with the thread that calls it


def cut_uploads(batches: Iterable[pl.DataFrame], on_wifi: np.ndarray) -> Iterator[pl.DataFrame]:
    """Regroup an install's lines. A phone uploads on Wi-Fi once it has 2 MB, or at 5 MB regardless."""
    pending = pl.DataFrame()
    for batch in batches:
        sized = batch.with_columns(bytes=pl.col("line").str.len_bytes().cast(pl.Int64) + 1)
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
    """The next upload and the rest. It ends at the first minute on Wi-Fi that gives an allowed size."""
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
    archive = _zipped(members, datetime.fromtimestamp(sent, ZoneInfo(TIMEZONE)))

    by_delay = {0: counts}  # in seconds
    if resend:
        by_delay[30] = counts.with_columns(pl.col("fate").replace("kept", "duplicate"))
    copies = []
    for delay, held in by_delay.items():
        name = f"{device}_{sent + delay}.zip"
        (folder / name).write_bytes(archive)
        copies.append(held.with_columns(upload=pl.lit(name)))
    return pl.concat(copies)


def _zipped(members: dict[str, memoryview], modified: datetime) -> bytes:
    """A flat archive of members with ASCII names, under 4 GB in all (PKWARE's APPNOTE, section 4.3).

    `zipfile` could deflate with isal only if it were patched for the whole process.
    """
    # Both are bit fields, as in MS-DOS.
    time = modified.hour << 11 | modified.minute << 5 | modified.second // 2
    date = (modified.year - 1980) << 9 | modified.month << 5 | modified.day
    body, directory, offset = [], [], 0
    for name, content in members.items():
        packed = isal_zlib.compress(content, LEVEL, wbits=-15)
        sizes = (isal_zlib.crc32(content), len(packed), len(content), len(name), 0)
        header = struct.pack("<5H3I2H", ZIP_VERSION, 0, DEFLATED, time, date, *sizes)
        entry = b"PK\3\4" + header + name.encode()
        location = struct.pack("<3H2I", 0, 0, 0, 0, offset)
        directory.append(b"PK\1\2" + struct.pack("<H", ZIP_VERSION) + header + location + name.encode())
        body += [entry, packed]
        offset += len(entry) + len(packed)
    index = b"".join(directory)
    end = b"PK\5\6" + struct.pack("<4H2IH", 0, 0, len(members), len(members), len(index), offset, 0)
    return b"".join([*body, index, end])
