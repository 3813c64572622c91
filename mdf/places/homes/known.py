"""Reading the researcher's own file of homes and places of work."""

from collections.abc import Collection

import polars as pl

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError, unknown
from mdf.readers.csv.cells import FileOrFrame
from mdf.readers.csv.table import SYNONYMS, Conventions, read_table
from mdf.schema import TABLES
from mdf.study.clock import Clock

KNOWN_HOMES = TABLES["known_homes"]
KINDS = ("home", "work", "workplace", "school")


def read_known_homes(source: FileOrFrame, participants: Collection[str], clock: Clock) -> pl.DataFrame:
    """Rows of the `known_homes` table. A time with no offset is the participant's own local time."""
    synonyms = {
        **SYNONYMS,
        "kind": ("label", "type"),
        "start": ("from", *SYNONYMS["start"]),
        "end": ("to", "until", *SYNONYMS["end"]),
    }
    zones = {} if clock.intervals is None else dict(clock.intervals.select("participant", "zone").rows())

    def read(zone: str) -> tuple[str, pl.DataFrame]:
        sheet = read_table(
            source, KNOWN_HOMES.columns, conventions=Conventions(zone), synonyms=synonyms, strict=True
        )
        if not {"latitude", "longitude"} <= set(sheet.rows.columns):
            raise MdfError(f"{sheet.name} needs the columns participant, latitude and longitude. Add them.")
        return sheet.name, KNOWN_HOMES.conform(sheet.rows).with_columns(sheet.rows["_line"])

    name, rows = read(clock.zone or "UTC")
    if rows.is_empty():
        remedy = spelt("--forget homes", 'forget="homes"')
        raise MdfError(f"{name} has a header and no homes. To drop those given before, use {remedy}.")
    # Participants who have a zone of their own get their dates from a reading of the file in that zone.
    own_zone = rows["participant"].replace_strict(zones, default=None, return_dtype=pl.String)
    for zone in own_zone.drop_nulls().unique():
        theirs = own_zone.eq_missing(zone)
        placed = read(zone)[1]
        rows = rows.with_columns(placed[edge].zip_with(theirs, rows[edge]) for edge in ("start", "end"))
    rows = rows.with_columns(pl.col("kind").str.to_lowercase().fill_null("home"))
    for row in rows.iter_rows(named=True):
        if row["participant"] not in participants:
            raise MdfError(
                f"{name}, line {row['_line']}: {unknown('participant', row['participant'], participants)}"
            )
        if row["kind"] not in KINDS:
            raise MdfError(f"{name}, line {row['_line']}: {unknown('kind', row['kind'], KINDS)}")
    return _as_periods(rows, name)


def _as_periods(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """The rows in order and with their ends filled in, unless they contradict one another."""
    rows = rows.unique(KNOWN_HOMES.names, keep="first").sort("participant", "start", "_line")
    start, end, same = pl.col("start"), pl.col("end"), ["participant", pl.col("kind") == "home"]
    # A home with no end lasts until the next one starts.
    next_start = start.shift(-1).over(same)
    rows = rows.with_columns(end.fill_null(pl.when(next_start.ne_missing(start)).then(next_start)))
    is_last = pl.col("_line") == pl.last("_line").over(same)
    faults = {
        "it has only half a position": pl.col("latitude").is_null() != pl.col("longitude").is_null(),
        "its position is not in degrees": (pl.col("latitude").abs() > 90) | (pl.col("longitude").abs() > 180),
        "it ends before it starts": end <= start,
        "its period overlaps another of that participant": ~is_last & (end > next_start).fill_null(True),
    }
    for fault, has_it in faults.items():
        if len(lines := rows.filter(has_it)["_line"]):
            raise MdfError(f"{name}, line {lines[0]}: {fault}. Correct or remove that line.")
    return KNOWN_HOMES.conform(rows)
