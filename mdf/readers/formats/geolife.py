"""GeoLife GPS trajectories (Zheng et al.): `<user>/Trajectory/*.plt`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from mdf._utils.batching import up_to
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.files import files_in
from mdf.schema import TABLES, TIME
from mdf.study.logs.styles import MOVEMENT

HEADER_LINES = 6
FOOT = 0.3048  # m
UNKNOWN_ALTITUDE = -777
BATCH_BYTES = 2**25
_FIELDS = ["latitude", "longitude", "zero", "altitude", "days", "date", "clock"]


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """Fixes for `location`. A user's folder gives their code; times are GMT, and altitudes become metres."""
    tracks = []
    for path, name in files_in(paths):
        if path.suffix.lower() == ".plt":
            tracks.append((path, name))
        else:
            hint = "; unpack it" if path.suffix == ".zip" else ""
            yield Skipped(Origin(name), f"not a .plt trajectory{hint}")
    for group in up_to(BATCH_BYTES, tracks, lambda track: track[0].stat().st_size):
        if (fixes := _fixes(_lines([path for path, _ in group]))).height:
            origins = [Origin(name, path=path) for path, name in group]
            yield Batch(TABLES["location"], fixes, origins, logging=MOVEMENT)


def _lines(paths: list[Path]) -> pl.DataFrame:
    """The files are small and many, so they are split into lines together."""
    texts = [path.read_text("utf-8-sig", errors="replace").removesuffix("\n") + "\n" for path in paths]
    counts = np.array([text.count("\n") for text in texts])
    origin = np.arange(len(paths), dtype=np.uint32).repeat(counts)
    return pl.read_lines("".join(texts).encode(), name="line").with_columns(
        participant=pl.Series(map(_user, paths)).gather(origin),
        _origin=origin,
        _line=np.arange(len(origin)) - (counts.cumsum() - counts)[origin] + 1,
    )


def _user(path: Path) -> str:
    folder = path.absolute().parent
    return (folder.parent if folder.name.lower() == "trajectory" else folder).name


def _fixes(lines: pl.DataFrame) -> pl.DataFrame:
    line = pl.col("line")
    time = pl.col("date").str.strip_chars() + " " + pl.col("clock").str.strip_chars()
    numbers = pl.col("latitude", "longitude", "altitude").str.strip_chars().cast(pl.Float64, strict=False)
    is_malformed = (line.str.count_matches(",", literal=True) != len(_FIELDS) - 1) | pl.col("time").is_null()
    return (
        lines.lazy()
        .filter(line.str.strip_chars() != "")
        .with_columns(fields=line.str.split_exact(",", len(_FIELDS) - 1).struct.rename_fields(_FIELDS))
        .unnest("fields")
        .with_columns(numbers, time=time.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False).cast(TIME))
        # A file whose header was trimmed keeps its first fixes.
        .filter((pl.col("_line") > HEADER_LINES) | ~is_malformed)
        .select(
            *("participant", "time", "latitude", "longitude", "_origin", "_line"),
            altitude=pl.when(pl.col("altitude") != UNKNOWN_ALTITUDE).then(pl.col("altitude") * FOOT),
            _reason=pl.when(is_malformed).then(pl.lit("malformed line")),
        )
        .collect()
    )


FORMAT = Format(read, fixed_columns="GeoLife's files have no column names", naming_parts=3)
