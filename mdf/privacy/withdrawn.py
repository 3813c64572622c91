"""Recognising the rows of people who withdrew, from digests of their codes and pseudonyms."""

import hashlib

import polars as pl

from mdf.schema import Privacy, Table
from mdf.schema.online import OUTSIDER
from mdf.study.manifest import Manifest

WITHDRAWN = "concerns a withdrawn participant"
_ALWAYS = (-(2**62), 2**62)


def digest(manifest: Manifest, value: str) -> str:
    return hashlib.sha256(f"{manifest.key_fingerprint}:{value}".encode()).hexdigest()[:24]


def keep_out(manifest: Manifest, value: str, first: int | None = None, last: int | None = None) -> None:
    """Refuse a code or pseudonym from now on; if others held it too, only from `first` to `last` (ms)."""
    spans = manifest.withdrawn.setdefault(digest(manifest, value), [])
    span = [_ALWAYS[0] if first is None else first, _ALWAYS[1] if last is None else last]
    if span not in spans:
        spans.append(span)


def is_kept_out(manifest: Manifest, value: str) -> bool:
    return bool(manifest.withdrawn) and list(_ALWAYS) in manifest.withdrawn.get(digest(manifest, value), [])


def naming_columns(table: Table) -> list[str]:
    return [c.name for c in table.columns if c.privacy in (Privacy.PARTICIPANT, Privacy.IDENTIFIER)]


def names_withdrawn(manifest: Manifest, table: Table, rows: pl.DataFrame, column: str) -> pl.Expr:
    """Whether `column` of these pseudonymised rows names someone who withdrew."""
    time = pl.col(table.time_column).dt.epoch("ms") if table.time_column in rows.columns else pl.lit(None)
    always, at_times = [], []
    for value in rows[column].unique().drop_nulls():
        for span in manifest.withdrawn.get(digest(manifest, value.removeprefix(OUTSIDER)), []):
            if tuple(span) == _ALWAYS:
                always.append(value)
            else:
                at_times.append((pl.col(column) == value) & time.cast(pl.Int64).is_between(span[0], span[1]))
    return pl.any_horizontal(pl.col(column).is_in(always), *at_times).fill_null(False)


def sort_out(manifest: Manifest, table: Table, rows: pl.DataFrame, scan: list[str]) -> pl.DataFrame:
    """`rows` with no sighting of a withdrawn person, and with `_withdrawn` on other rows that concern one.

    The `scan` columns tell scans apart. A scan that saw nothing else stays, as an empty one.
    """
    matches = {
        column: names_withdrawn(manifest, table, rows, column)
        for column in naming_columns(table)
        if column in rows.columns and rows.schema[column] == pl.String
    }
    sighted = matches.pop(table.item, None) if table.item else None
    rows = rows.with_columns(_withdrawn=pl.any_horizontal(pl.lit(False), *matches.values()))
    if sighted is None or not rows.select(sighted.any()).item():
        return rows
    stands_in = pl.col("_sighted").all().over(scan) & pl.struct(scan).is_first_distinct()
    of_the_item = [
        name for name in table.names if name in rows.columns and name not in ("participant", "time", "device")
    ]
    return (
        rows.with_columns(_sighted=sighted)
        .filter(~pl.col("_sighted") | stands_in)
        .with_columns(pl.when(~pl.col("_sighted")).then(name).alias(name) for name in of_the_item)
        .drop("_sighted")
    )
