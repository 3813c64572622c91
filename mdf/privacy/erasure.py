"""Removing the stored rows that name someone who withdrew."""

import polars as pl

from mdf.privacy.withdrawn import names_withdrawn, naming_columns, sort_out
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
    # In these, an identifier is the row's owner's own, even if the withdrawn person once held it too.
    judged = table if table.name not in ("hardware", "roster") else Table(table.name, "", table.columns[:1])
    groups: list[list[str] | None] = [None]
    if table.partitioned and "participant" in table:
        groups = [[owner] for owner in _owners_concerned(writer, judged)]
    item, total = table.item or table.names[0], 0
    for group in groups:
        for derived in (False, True):
            if not writer.manifest.listed(table.name, group, derived):
                continue
            rows = writer.stored(table.name, group, derived).collect()
            left = sort_out(writer.manifest, judged, rows, ["participant", "time", "device"])
            left = left.filter(~pl.col("_withdrawn"))
            emptied = max(left[item].null_count() - rows[item].null_count(), 0)
            if removed := rows.height - left.height + emptied:
                writer.replace(table.name, left, group, derived)
                total += removed
    return total


def _owners_concerned(writer: Writer, table: Table) -> list[str]:
    """Those whose rows ever name someone who withdrew. Only the naming columns are read."""
    owners = set[str]()
    for column in set(naming_columns(table)) - {"participant", "device"}:
        named = writer.stored(table.name).select("participant", column).unique().collect(engine="streaming")
        is_gone = names_withdrawn(writer.manifest, table, named, column, at_any_time=True)
        owners.update(named.filter(is_gone)["participant"])
    return sorted(owners)
