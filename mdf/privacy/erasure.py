"""Removing the stored rows that name someone who withdrew."""

import polars as pl

from mdf.privacy.withdrawn import naming_columns, sort_out
from mdf.schema import Table
from mdf.study.writer import Writer

BOOKS = ("ledger", "uploads")


def erase(writer: Writer) -> dict[str, int]:
    """Remove what the manifest keeps out from other people's rows.

    Returns the number of rows, by table, that went or became empty scans.
    """
    tables = (writer.schema(name) for name in writer.tables if name not in BOOKS)
    return {table.name: _erase_from(writer, table) for table in tables if naming_columns(table)}


def _erase_from(writer: Writer, table: Table) -> int:
    groups: list[list[str] | None] = [None]
    if table.partitioned and "participant" in table:
        names_others = set(naming_columns(table)) - {"participant", "device"}
        groups = [[owner] for owner in writer.manifest.rows_by_owner(table.name) if names_others]
    # In these, an identifier is the row's owner's own, even if the withdrawn person once held it too.
    judged = table if table.name not in ("hardware", "roster") else Table(table.name, "", table.columns[:1])
    item, total = table.item or table.names[0], 0
    for group in groups:
        for derived in (False, True):
            rows = writer.stored(table.name, group, derived).collect()
            left = sort_out(writer.manifest, judged, rows, ["participant", "time", "device"])
            left = left.filter(~pl.col("_withdrawn"))
            if (
                removed := rows.height
                - left.height
                + max(left[item].null_count() - rows[item].null_count(), 0)
            ):
                writer.replace(table.name, left, group, derived)
                total += removed
    return total
