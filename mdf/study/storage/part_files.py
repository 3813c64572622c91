"""Reading a study's Parquet files, checked against the manifest, while other commands may replace them."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl
from isal import isal_zlib
from polars.io.plugins import register_io_source

from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError
from mdf.study.storage.journal import committed
from mdf.study.storage.manifest import Part, part_path

# A command reads in small pieces, and runs again if a commit comes between two. A user's own query cannot be
# run again for them, so all but the largest are read in one piece.
COMMAND_CELLS, QUERY_CELLS = 32_000_000, 256_000_000
BYTES_AT_ONCE = 2**18
ATTEMPTS = 20  # to read some files between two commits

Stamp = tuple[int, int, int, int]


class DamagedError(MdfError):
    """One of a study's files is missing, or is not what was written."""

    def __init__(self, study: Path, relative: str) -> None:
        super().__init__(study, relative)

    def __str__(self) -> str:
        study, relative = self.args
        fault = "damaged" if (study / relative).exists() else "missing"
        return (
            f"{study / relative} is {fault}. Put it back from a backup, or restore it from its sources with "
            f"`mdf ingest --study {study}`. `mdf check {study}` lists all such files."
        )


class ChangedError(MdfError):
    """Another command changed the study in the middle of a read."""

    def __str__(self) -> str:
        return f"Another command changed {self.args[0]} while it was being read. Run this again."


class File(NamedTuple):
    relative: str  # its path within the study
    path: Path
    part: Part


def is_intact(path: Path, part: Part) -> bool:
    """Whether a file has the checksum that the manifest gives. A process reads each file once for this."""
    stamp = _stamp(path)
    return stamp is not None and _checksum(path, stamp) == part.checksum


def scan_files(files: list[Path], schema: pl.Schema) -> pl.LazyFrame:
    if not files:
        return schema.to_frame().lazy()
    return pl.scan_parquet(
        files,
        schema=schema,
        missing_columns="insert",  # a column declared since the part was written is null
        extra_columns="ignore",
        glob=False,
        hive_partitioning=False,
    )


def scan_one_commit(
    study: Path, files: list[File], newer_files: Callable[[], list[File]], schema: pl.Schema, is_command: bool
) -> pl.LazyFrame:
    """The rows of `files` or, if a commit has replaced some by the time they are read, of `newer_files`."""
    if not files:
        return schema.to_frame().lazy()

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        def query(paths: list[Path], left: int | None) -> pl.DataFrame:
            rows = scan_files(paths, schema)
            rows = rows if left is None else rows.head(left)
            rows = rows if predicate is None else rows.filter(predicate)
            return rows.select(columns or schema.names()).collect()

        current, has_begun, cells = files, False, COMMAND_CELLS if is_command else QUERY_CELLS
        for _attempt in range(ATTEMPTS):
            left = most
            try:
                groups = up_to(cells // len(columns or schema), current, lambda file: file.part.rows)
                for group in list(groups) or [[]]:
                    yield _checked(study, group, lambda paths, left=left: query(paths, left))  # type: ignore[misc]
                    has_begun = True
                    if left is not None and (left := left - sum(file.part.rows for file in group)) <= 0:
                        break
                return
            except ChangedError:
                if has_begun:
                    raise
                current = newer_files()
        raise ChangedError(study)

    return register_io_source(read, schema=schema, is_pure=True)


def _checked(study: Path, files: list[File], query: Callable[[list[Path]], pl.DataFrame]) -> pl.DataFrame:
    """The result of `query` on files that were the listed ones both before and after it ran."""
    for _ in range(ATTEMPTS):
        paths = [file.path if is_intact(file.path, file.part) else _elsewhere(study, file) for file in files]

        def are_intact(paths: list[Path] = paths) -> bool:
            return all(is_intact(path, file.part) for path, file in zip(paths, files, strict=True))

        try:
            rows = query(paths)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            if are_intact():
                raise
        else:
            if are_intact():
                return rows
    raise ChangedError(study)


def _elsewhere(study: Path, file: File) -> Path:
    """Where a file is that is not in its place: it may be on its way there. Otherwise, say what happened."""
    staged = committed(study).staged
    for path in (staged.get(file.relative), file.path):
        if path and is_intact(path, file.part):
            return path
    manifest = committed(study).manifest
    if any(part == file.part and part_path(*place) == file.relative for *place, part in manifest.files()):
        raise DamagedError(study, file.relative)
    raise ChangedError(study)


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=2**16)
def _checksum(path: Path, stamp: Stamp) -> int | None:
    checksum, buffer = 0, memoryview(bytearray(min(stamp[1] + 1, BYTES_AT_ONCE)))
    try:
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                checksum = isal_zlib.crc32(buffer[:size], checksum)
    except (FileNotFoundError, IsADirectoryError):
        return None
    return checksum
