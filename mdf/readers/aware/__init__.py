"""AWARE's exports: a headed CSV file per sensor, recognised by its columns."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError, unknown
from mdf.readers.aware.sensors import SENSORS, Sensor
from mdf.readers.batch import Batch, Origin, ReadOptions, Skipped
from mdf.readers.cells import Cells, spelling
from mdf.readers.pieces import files_in, read_pieces
from mdf.readers.tabular import type_cells
from mdf.schema import TABLES
from mdf.schema.columns import DEVICE, EVENT_TIME

# A dump is in order of time, so each batch rewrites everyone's month. Large batches make that rare.
BATCH_ROWS = 2_000_000
KEYS = (EVENT_TIME, replace(DEVICE, required=True))
SYNONYMS = {"time": ("timestamp",), "device": ("device_id",)}
NAMES = sorted({"time", "timestamp", "device", "device_id", *(c.name for s in SENSORS for c in s.columns)})


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """Rows by `device_id`, which the roster resolves. Files of other sensors are reported and not stored.

    `options.columns` maps AWARE's own column names to those of files that were renamed.
    """
    if strange := sorted(options.columns.keys() - set(NAMES)):
        raise unknown("AWARE column", strange[0], NAMES)
    for path, name in files_in(paths):
        origin = Origin(name, path=path)
        if not name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
            yield Skipped(origin, "not a CSV file")
            continue
        try:
            first = next(_pieces(path, name, options.columns), None)
        except MdfError as error:
            yield Skipped(origin, str(error).removeprefix(name).strip())
            continue
        if first is None or first.places.is_empty():
            yield Skipped(origin, "no lines of data")
        elif sensor := _recognised(first):
            del first
            unread: list[int] = []
            pieces = sensor.convert(partial(_typed, path, name, sensor, options, unread))
            for group in up_to(BATCH_ROWS, pieces, len):
                if (rows := pl.concat(group, how="diagonal_relaxed")).height:
                    yield Batch(
                        TABLES[sensor.table], rows, [origin], nulled=sum(unread), logging=sensor.logging
                    )
                    unread.clear()
        else:
            yield Skipped(origin, "not the columns of a sensor that mdf reads, so not stored")


def _pieces(path: Path, name: str, mapping: Mapping[str, str]) -> Iterator[Cells]:
    ours = {spelling(theirs): name for name, theirs in mapping.items()}
    with path.open("rb") as stream:
        for cells in read_pieces(name, stream, [*NAMES, *mapping.values()]):
            yield replace(cells, header=[ours.get(spelling(theirs), theirs) for theirs in cells.header])


def _recognised(cells: Cells) -> Sensor | None:
    present = set(cells.spellings)
    for sensor in SENSORS:
        if present >= set(map(spelling, sensor.marks)) and not present & set(map(spelling, sensor.unless)):
            return sensor
    return None


def _typed(
    path: Path, name: str, sensor: Sensor, options: ReadOptions, unread: list[int]
) -> Iterator[pl.DataFrame]:
    """One pass over a file. `unread` gains the counts of unreadable values in this pass."""
    unread.clear()
    for cells in _pieces(path, name, options.columns):
        sheet = type_cells(
            cells, [*KEYS, *sensor.columns], conventions=options.conventions, synonyms=SYNONYMS
        )
        unread.append(sum(sheet.nulled.values()))
        absent = [column for column in sensor.columns if column.name not in sheet.rows.columns]
        yield sheet.rows.with_columns(pl.lit(None, column.dtype).alias(column.name) for column in absent)
