"""The reader of AWARE's exports: recognising each file's sensor, and parsing it in batches."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from mdf._utils.batching import LARGE_BATCH_ROWS, up_to
from mdf._utils.errors import MdfError, unknown
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.cells import Cells, spelling, stream_cells
from mdf.readers.csv.table import parse_cells
from mdf.readers.files import files_in
from mdf.readers.formats.aware.sensors import SENSOR_FILES, SensorFile
from mdf.schema import TABLES
from mdf.schema.columns import DEVICE, EVENT_TIME

KEY_COLUMNS = (EVENT_TIME, replace(DEVICE, required=True))
SYNONYMS = {"time": ("timestamp",), "device": ("device_id",)}
COLUMN_NAMES = sorted(
    {"time", "timestamp", "device", "device_id", *(c.name for sensor in SENSOR_FILES for c in sensor.columns)}
)


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """Read the files of known sensors, and report the others. The roster says whose each `device_id` is.

    `options.columns` maps AWARE's own column names to those of files that were renamed.
    """
    if unknown_names := sorted(options.columns.keys() - set(COLUMN_NAMES)):
        raise unknown("AWARE column", unknown_names[0], COLUMN_NAMES)
    for path, name in files_in(paths):
        origin = Origin(name, path=path)
        if not name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
            yield Skipped(origin, "not a CSV file")
            continue
        try:
            first = next(_cell_batches(path, name, options.columns), None)
        except MdfError as error:
            yield Skipped(origin, str(error).removeprefix(name).strip())
            continue
        if first is None or first.places.is_empty():
            yield Skipped(origin, "no lines of data")
        elif sensor := _sensor_of(first):
            del first
            unread: list[int] = []
            batches = sensor.convert(partial(_parse_file, path, name, sensor, options, unread))
            # A dump is in order of time, so each batch rewrites everyone's month. Large ones make that rare.
            for group in up_to(LARGE_BATCH_ROWS, batches, len):
                if (rows := pl.concat(group, how="diagonal_relaxed")).height:
                    yield Batch(
                        TABLES[sensor.table], rows, [origin], nulled=sum(unread), logging=sensor.logging
                    )
                    unread.clear()
        else:
            yield Skipped(origin, "not the columns of a sensor that mdf reads, so not stored")


def _cell_batches(path: Path, name: str, mapping: Mapping[str, str]) -> Iterator[Cells]:
    ours = {spelling(theirs): name for name, theirs in mapping.items()}
    with path.open("rb") as stream:
        for cells in stream_cells(name, stream, [*COLUMN_NAMES, *mapping.values()]):
            yield replace(cells, header=[ours.get(spelling(theirs), theirs) for theirs in cells.header])


def _sensor_of(cells: Cells) -> SensorFile | None:
    present = set(cells.spellings)
    for sensor in SENSOR_FILES:
        if present >= set(map(spelling, sensor.required)) and not present & set(map(spelling, sensor.unless)):
            return sensor
    return None


def _parse_file(
    path: Path, name: str, sensor: SensorFile, options: ReadOptions, unread: list[int]
) -> Iterator[pl.DataFrame]:
    """One pass over a file. `unread` gains the counts of unreadable values in this pass."""
    unread.clear()
    for cells in _cell_batches(path, name, options.columns):
        parsed = parse_cells(
            cells, [*KEY_COLUMNS, *sensor.columns], conventions=options.conventions, synonyms=SYNONYMS
        )
        unread.append(sum(parsed.nulled.values()))
        absent = [column for column in sensor.columns if column.name not in parsed.rows.columns]
        yield parsed.rows.with_columns(pl.lit(None, column.dtype).alias(column.name) for column in absent)


FORMAT = Format(read, changed_since_format_1=True)
