"""The Dynamic Graph Benchmark (Poursafaei et al., 2022): directed events between numbered nodes."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.cells import read_cell_batches
from mdf.readers.csv.parser import Conventions
from mdf.readers.csv.table import parse_batches
from mdf.readers.files import files_in
from mdf.schema import TIME, Column, Privacy, Table
from mdf.schema.columns import EVENT_TIME, PARTICIPANT, other

# It is declared in the study that needs it, so it cannot take the place of another study's own table.
TABLE = Table(
    "dgb_events",
    "Directed events of the Dynamic Graph Benchmark, from `participant` to `other`",
    (PARTICIPANT, EVENT_TIME, other("The node that receives the event", required=True)),
    partitioned=False,  # a graph can have far more nodes than a folder should have files
)
# The files count seconds from a start that they do not give. This Monday lets 75 years of them end by now.
START = datetime(1950, 1, 2, tzinfo=UTC)
_MOST_SECONDS = 10**11  # far past any real time, and still a date
_COLUMNS = (
    Column("u", "int", Privacy.MEASURE, required=True),
    Column("i", "int", Privacy.MEASURE, required=True),
    Column("ts", "float", Privacy.MEASURE, required=True),
)


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """Read one graph's `ml_NAME.csv`. Equal lines are separate events."""
    graphs = {}
    for path, name in files_in(paths):
        if path in paths or path.match("ml_*.csv") or path.match("ml_*.csv.gz"):
            graphs[path] = name
        else:
            yield Skipped(Origin(name), "not named ml_NAME.csv")
    if not graphs:
        raise MdfError(f"{paths[0]} has no ml_NAME.csv. Name that file, or the folder that holds it.")
    if len(graphs) > 1:
        first, second, *_ = graphs.values()
        raise MdfError(
            f"{first} and {second} are different graphs, which reuse node numbers. "
            "Name one file, and give each graph its own study."
        )
    for path, name in graphs.items():
        cells = read_cell_batches(path, [*(column.name for column in _COLUMNS), *options.columns.values()])
        parsed = parse_batches(cells, _COLUMNS, options.columns, Conventions(options=("--column",)), {}, ())
        # One batch holds the whole file, since a later batch's line would count as a duplicate of its twin.
        rows = pl.concat([_as_events(part.rows) for part in parsed])
        yield Batch(TABLE, rows, [Origin(name, path=path)], keep_repeats=True)


def _as_events(lines: pl.DataFrame) -> pl.DataFrame:
    is_possible = pl.col("ts").is_between(0, _MOST_SECONDS)
    elapsed = (pl.when(is_possible).then("ts") * 1000).round().cast(pl.Int64)
    return lines.select(
        "_line",
        "_lines",
        _reason=pl.coalesce("_reason", pl.when(~is_possible).then(pl.lit("ts is not a count of seconds"))),
        participant=pl.col("u").cast(pl.String),
        other=pl.col("i").cast(pl.String),
        time=(elapsed + int(START.timestamp()) * 1000).cast(TIME),
    )


FORMAT = Format(read)
