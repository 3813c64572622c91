"""MDF's context-recognition table (Campana and Delmastro, 2021): numeric features and a `label`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.cells import Cells, column_name, read_cells, spelling
from mdf.readers.csv.table import parse_cells
from mdf.readers.csv.values import as_text, blanked
from mdf.schema import Column, Privacy, Table
from mdf.schema.columns import EVENT_TIME, PARTICIPANT

TABLE = "context_samples"
LABEL_PREFIX = "label_"  # of the columns of a table with several labels per row, each 1, 0 or null
LABEL = Column("label", "string", Privacy.LOCATION, "The context", required=True)
# The published table has neither participant nor time. Where a file has them, they must not become features.
SYNONYMS = {
    "participant": ("participant_id", "participant_code", "user", "user_id", "subject", "subject_id"),
    "time": ("timestamp", "datetime"),
    "label": (),
}
_NUMBERING = r"|unnamed_\d+|index|level_0|row|id|device"
_LOCATION = r"(place_type|weather)_.+|latitude|longitude"
_MEASURE = (
    r"in_vehicle|on_bicycle|on_foot|running|still|tilting|walking|unknown|ringer_mode|"
    r"(alarm|music|notifications|ring)_volume|(bt_sco|headset|wifi)_connected|mic_muted|music_active|speaker_on|"
    r"level|rotation|morning|afternoon|evening|night|weekday|weekend|charging_(ac|not|usb)|state_(4|display_.+)"
)


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """One sample per line. Equal lines of a file are all kept, since a still phone repeats itself."""
    for path in paths:
        cells = read_cells(path, [LABEL.name, *options.columns.values()])
        cells = replace(cells, columns=[_with_truth_as_numbers(column) for column in cells.columns])
        table = _declaration(cells, options.columns)
        parsed = parse_cells(
            cells, table.columns, mapping=options.columns, conventions=options.conventions, synonyms=SYNONYMS
        )
        if all(name in SYNONYMS for name in table.names):
            raise MdfError(f"{parsed.name} has labels and no features. Add a column of numbers for each.")
        label = pl.col("label").str.normalize("NFKC").str.to_lowercase()
        label = label.str.strip_suffix(".").str.replace_all(r"\s+", "_")
        rows = parsed.rows.with_columns(
            pl.when(~label.is_in(["na", "n/a", "#n/a", "nan", "null"])).then(label)
        )
        yield Batch(
            table,
            rows,
            [Origin(parsed.name, path=path)],
            keep_repeats=True,
            nulled=sum(parsed.nulled.values()),
        )
        for name in parsed.unused:
            yield Skipped(
                Origin(parsed.name, f"column {name[:60]!r}"), "not a numeric feature, so not stored"
            )


def _declaration(cells: Cells, mapping: Mapping[str, str]) -> Table:
    mapped = {spelling(part) for theirs in mapping.values() for part in (theirs, *theirs.split("+"))}
    names = {
        *map(column_name, mapping),
        *(column_name(name) for name in cells.header if spelling(name) not in mapped),
    }
    key_of = {spelling(name): key for key, others in SYNONYMS.items() for name in (key, *others)}
    keys = {key_of.get(spelling(name)) for name in names}
    names -= {
        column_name(name)
        for name, column in zip(cells.header, cells.columns, strict=True)
        if _is_text(column)
    }
    features = [n for n in names if spelling(n) not in key_of and not re.fullmatch(_NUMBERING, n)]
    columns = (
        *(column for column in (PARTICIPANT, EVENT_TIME) if column.name in keys),
        # Sorted, so that files that order their columns differently share the table.
        *(Column(name, "float", _privacy(name), "A feature, as given") for name in sorted(features)),
        LABEL,
    )
    return Table(TABLE, "Labelled samples for context recognition", columns)


def _is_text(cells: pl.Series) -> bool:
    """Whether a column has values, and no number among them."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    given = blanked(as_text(cells.unique())).drop_nulls()
    return not given.is_empty() and not given.str.contains(r"^\W*\d[\d.,\s]*([eE][+-]?\d+)?$").any()


def _privacy(feature: str) -> Privacy:
    """A column that is not one of MDF's could hold anything, and so stays out of releases."""
    if re.fullmatch(_LOCATION, feature):
        return Privacy.LOCATION
    return Privacy.MEASURE if re.fullmatch(_MEASURE, feature) else Privacy.PRIVATE


def _with_truth_as_numbers(cells: pl.Series) -> pl.Series:
    """pandas and R save one-hot columns as true and false."""
    if cells.dtype != pl.String or not cells.str.contains(r"(?i)^\s*(true|false)\s*$").any():
        return cells
    return cells.str.replace(r"(?i)^\s*true\s*$", "1").str.replace(r"(?i)^\s*false\s*$", "0")


FORMAT = Format(read)
