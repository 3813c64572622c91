"""Reading a study's Parquet files, checked against the manifest, while other commands may replace them."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from isal import isal_zlib
from polars.io.plugins import register_io_source

from mdf._utils.arguments import spelt
from mdf._utils.batching import SMALL_BATCH_BYTES, up_to
from mdf._utils.errors import MdfError
from mdf.study.storage.journal import committed
from mdf.study.storage.manifest import Part, part_path

# A command reads in batches, and runs again if a commit comes between two. A user's own query cannot be run
# again for them, so all but the largest are read in one batch.
COMMAND_CELLS, QUERY_CELLS = 32_000_000, 256_000_000
ATTEMPTS = 20  # to read some files between two commits

Stamp = tuple[int, int, int, int]  # a file's inode, size and two times, which change when it is replaced


class DamagedError(MdfError):
    """One of a study's files is missing, or is not what was written."""

    def __init__(self, study: Path, relative: str) -> None:
        super().__init__(study, relative)

    def __str__(self) -> str:
        study, relative = self.args
        fault = "damaged" if (study / relative).exists() else "missing"
        check = spelt(f"mdf check {study}", f"mdf.check({str(study)!r})")
        return (
            f"{study / relative} is {fault}. Put it back from a backup, or restore it from its sources with "
            f"`{restoring_command(study)}`. `{check}` lists all such files."
        )


def restoring_command(study: Path | str) -> str:
    """What the user runs to rebuild a study's damaged files from its sources."""
    return spelt(f"mdf ingest --study {study}", f"mdf.ingest([], {str(study)!r})")


class ChangedError(MdfError):
    """Another command changed the study in the middle of a read."""

    def __str__(self) -> str:
        return f"Another command changed {self.args[0]} while it was being read. Run this again."


class PartFile(NamedTuple):
    """A part, and where it is to be read from."""

    relative: str  # its path within the study
    path: Path
    part: Part


def is_intact(path: Path, part: Part) -> bool:
    """Whether a file has the checksum that the manifest gives. A process reads each file once for this."""
    stamp = _stamp(path)
    return stamp is not None and _checksum(path, stamp) == part.checksum


def scan_files(files: list[Path], schema: pl.Schema) -> pl.LazyFrame:
    """The rows of some Parquet files, with exactly the columns of `schema`, and with no check."""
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
    study: Path,
    files: list[PartFile],
    newer_files: Callable[[], list[PartFile]],
    schema: pl.Schema,
    is_command: bool,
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
                batches = up_to(cells // len(columns or schema), current, lambda file: file.part.rows)
                for batch in list(batches) or [[]]:
                    yield _checked(study, batch, partial(query, left=left))
                    has_begun = True
                    if left is not None:
                        left -= sum(file.part.rows for file in batch)
                        if left <= 0:
                            break
                return
            except ChangedError:
                if has_begun:
                    raise
                current = newer_files()
        raise ChangedError(study)

    return register_io_source(read, schema=schema, is_pure=True)


def _checked(study: Path, files: list[PartFile], query: Callable[[list[Path]], pl.DataFrame]) -> pl.DataFrame:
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


def _elsewhere(study: Path, file: PartFile) -> Path:
    """Where a file is that is not in its place: it may be on its way there. Otherwise, say what happened."""
    staged = committed(study).staged
    for path in (staged.get(file.relative), file.path):
        if path and is_intact(path, file.part):
            return path
    manifest = committed(study).manifest
    for table, owner, name, part in manifest.files():
        if part == file.part and part_path(table, owner, name) == file.relative:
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
    """A file's CRC-32. The stamp is an argument so that a replaced file is not found in the cache."""
    checksum, buffer = 0, memoryview(bytearray(min(stamp[1] + 1, SMALL_BATCH_BYTES)))
    try:
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                checksum = isal_zlib.crc32(buffer[:size], checksum)
    except (FileNotFoundError, IsADirectoryError):
        return None
    return checksum
