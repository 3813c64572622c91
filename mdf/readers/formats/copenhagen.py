"""The Copenhagen Networks Study (Sapiezynski et al., 2019): Bluetooth, calls, messages and Facebook."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.cells import Cells, read_cells, spelling
from mdf.readers.csv.parser import Conventions
from mdf.readers.csv.table import parse_cells
from mdf.readers.formats.contacts import MIN_EPOCH_SECONDS, from_both_sides, relative_instants, utc_zone_batch
from mdf.schema import TABLES, Column, Privacy

TIME_ORIGIN = datetime(2014, 1, 5)  # a Sunday, like the data's first day, whose date is not published
EMPTY_SCAN, OUTSIDER, MISSED = -1, -2, -1
ADDRESS_PREFIX = "user "  # with their code, stands for the address of a participant's phone
BATCH_LINES = 1_000_000
# A file is the first of these whose columns it has. The two people come first.
LAYOUTS = {
    "bluetooth_scans": ("user_a", "user_b", "timestamp", "rssi"),
    "calls": ("caller", "callee", "timestamp", "duration"),
    "sms": ("sender", "recipient", "timestamp"),
    "friendships": ("user_a", "user_b"),
}
NAMES = {name for layout in LAYOUTS.values() for name in layout}


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """Files are known by their columns. Calls, messages and sightings are stored from both sides."""
    if unknown_names := sorted(options.columns.keys() - NAMES):
        raise MdfError(
            f"This format has no column {unknown_names[0]!r}. Choose from: {', '.join(sorted(NAMES))}."
        )
    for source in paths:
        for path in sorted(source.glob("[!.]*")) if source.is_dir() else [source]:
            if source.is_dir() and not (
                path.is_file() and {".csv", ".tsv"} & {*map(str.lower, path.suffixes)}
            ):
                yield Skipped(Origin(path.name), "not a CSV file")
                continue
            cells = read_cells(path, [*NAMES, *options.columns.values()])
            if table := _recognised(cells, options):
                yield from _batches(cells, path, table, options)
            else:
                reason = "lacks the columns of Bluetooth, calls, messages or Facebook friends"
                yield Skipped(Origin(path.name), reason, cells.places.height)


def _recognised(cells: Cells, options: ReadOptions) -> str | None:
    present = {name for name in NAMES if spelling(options.columns.get(name, name)) in cells.spellings}
    table = next((table for table, layout in LAYOUTS.items() if present >= set(layout)), None)
    # Sightings with a column missing must not pass for friendships.
    return None if table == "friendships" and present & {"timestamp", "rssi"} else table


def _batches(cells: Cells, path: Path, table: str, options: ReadOptions) -> Iterator[Batch]:
    first, second, *_ = layout = LAYOUTS[table]
    columns = [Column(n, "int", Privacy.MEASURE, required=n not in ("rssi", "duration")) for n in layout]
    mapping = {ours: theirs for ours, theirs in options.columns.items() if ours in layout}
    conventions = Conventions(options=("--column",))
    parsed = parse_cells(cells, columns, mapping=mapping, conventions=conventions, synonyms={})
    origin, nulled, lines = Origin(parsed.name, path=path), sum(parsed.nulled.values()), parsed.rows
    if table == "bluetooth_scans":
        # The source does not tell outside devices apart, so they are numbered within each scan.
        lines = lines.with_columns(outsider=(pl.col(second) == OUTSIDER).cum_sum().over(first, "timestamp"))
    for batch in lines.iter_slices(BATCH_LINES):
        rows = batch.with_columns(
            participant=pl.col(first).cast(pl.String), other=pl.col(second).cast(pl.String)
        )
        if table == "friendships":
            rows = from_both_sides(rows).filter(~pl.col("incoming"))
            yield Batch(TABLES[table], rows.with_columns(friends=True, source=pl.lit("facebook")), [origin])
        else:
            yield from _events(table, rows, origin, options.timezone, nulled)
        nulled = 0


def _events(table: str, rows: pl.DataFrame, origin: Origin, zone: str | None, nulled: int) -> Iterator[Batch]:
    is_relative = (rows["timestamp"] < MIN_EPOCH_SECONDS).any()
    rows = rows.with_columns(time=relative_instants(pl.col("timestamp"), TIME_ORIGIN, zone)).drop("timestamp")
    if table == "bluetooth_scans":
        sightings = from_both_sides(rows.filter(pl.col("user_b") >= 0))
        if not sightings.is_empty():
            contacts = sightings.filter(pl.col("_reason").is_null()).with_columns(source=pl.lit("bluetooth"))
            yield Batch(TABLES["contacts"], contacts, [origin], counted=False)
        rows = _scans(rows, sightings)
    else:
        rows = from_both_sides(rows)
    if table == "calls":
        missed = pl.col("duration") == MISSED
        rows = rows.with_columns(missed=missed, duration=pl.when(missed).then(0).otherwise("duration"))
    # Two messages can leave in one second.
    yield Batch(TABLES[table], rows, [origin], keep_repeats=table != "calls", nulled=nulled)
    if zone is None and is_relative:
        yield utc_zone_batch(rows, TIME_ORIGIN, origin)


def _scans(rows: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    is_outsider = pl.col("user_b") == OUTSIDER
    impossible = pl.when(~pl.col("user_b").is_in([EMPTY_SCAN, OUTSIDER])).then(pl.lit("impossible user_b"))
    others = rows.filter((pl.col("user_b") < 0).fill_null(True)).with_columns(
        pl.coalesce("_reason", impossible),
        address=pl.when(is_outsider).then(pl.format("outsider {}", "outsider")),
        rssi=pl.when(is_outsider).then("rssi"),
    )
    seen = sightings.with_columns(address=ADDRESS_PREFIX + pl.col("other"))
    kept = ("participant", "time", "address", "rssi", "_line", "_lines", "_reason")
    return pl.concat([others.select(kept), seen.select(kept)]).sort("_line", maintain_order=True)


FORMAT = Format(read, time_origin=TIME_ORIGIN)
