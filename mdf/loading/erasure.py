"""Removing the stored rows that name someone who withdrew, and the sources that held nothing else."""

from collections import Counter
from pathlib import Path

import polars as pl

from mdf.loading.bookkeeping import Bookkeeper
from mdf.loading.gaps import note_withdrawn
from mdf.loading.register import Register
from mdf.privacy.withdrawn import (
    is_kept_out,
    matches,
    names_withdrawn,
    naming_columns,
    sort_out,
    without_codes,
)
from mdf.readers.mdf_layout import FILES
from mdf.schema import Table
from mdf.study.editing import data_tables, pieces_of, rewrite
from mdf.study.manifest import with_held
from mdf.study.merge import merge
from mdf.study.provenance import LINE, SOURCE
from mdf.study.sources import Source
from mdf.study.writer import Writer

# The `mdf` format keeps a file's unknown columns in a table of their own, which has no address to match.
FURTHER_COLUMNS = {table: f"mdf_{file}" for file, table in FILES.items()}


def erase(writer: Writer, register: Register) -> Counter[str]:
    """Remove what the manifest keeps out. Returns the rows, by table, that went or became empty scans."""
    erased: Counter[str] = Counter()
    for table in map(writer.schema, data_tables(writer)):
        for name in with_held(table.name) if naming_columns(table) else ():
            for derived in (False, True):
                for owners in _owners_concerned(writer, table, name, derived):
                    erased += _erase_from(writer, register, name, owners, derived)
    return erased


def forget_their_uploads(writer: Writer, register: Register, books: Bookkeeper) -> list[Source]:
    """Forget the sources that hold only data of people who withdrew, and return them."""

    def is_theirs(source: Source) -> bool:
        has_nothing_else = source.withdrawn_span and not (
            source.has_rows or source.gaps or source.is_untraced
        )
        return bool(has_nothing_else) or bool(source.device and is_kept_out(writer.manifest, source.device))

    theirs = list(filter(is_theirs, register.sources)) if writer.manifest.withdrawn else []
    books.retract([source for source in theirs if source.id], also_from_summary=False)
    register.forget(theirs)
    return theirs


def remove_their_name(writer: Writer, source: Source) -> None:
    """A file that is named after someone who withdrew loses that name, and so is not found again by it."""
    source.archive = without_codes(writer.manifest, source.archive)
    root = Path(source.options.get("root") or Path(source.path or "").parent).parent
    if source.path and Path(source.path).is_relative_to(root):
        name = Path(source.path).relative_to(root).as_posix()
        if without_codes(writer.manifest, name) != name:
            source.path = None
            source.options.pop("root", None)


def _owners_concerned(writer: Writer, table: Table, name: str, derived: bool) -> list[list[str] | None]:
    """Each owner whose rows ever name someone who withdrew. Only the naming columns are read."""
    if not writer.manifest.listed(name, derived=derived):
        return []
    if not (table.partitioned and "participant" in table):
        return [None]
    owners = set[str]()
    for column in naming_columns(table):
        stored = writer.stored(name, derived=derived).select({"participant", column})
        named = stored.unique().collect(engine="streaming")
        is_gone = names_withdrawn(writer.manifest, table, named, column, at_any_time=True)
        owners.update(named.filter(is_gone)["participant"])
    return [[owner] for owner in sorted(owners)]


def _erase_from(
    writer: Writer, register: Register, name: str, owners: list[str] | None, derived: bool
) -> Counter[str]:
    table, manifest = writer.schema(name), writer.manifest
    rows = (writer.stored(name, owners, derived=True) if derived else writer.traced(name, owners)).collect()
    names_them = pl.any_horizontal(False, *matches(manifest, table, rows).values())
    if (theirs := rows.filter(names_them)).is_empty():
        return Counter()
    erased = Counter({table.name: theirs.height})
    # Each source's version of a scan is judged alone, as it would be if that source were read now.
    scan = ["participant", "time", "device", *([] if derived else [SOURCE])]
    left = sort_out(manifest, table, rows, scan).filter(~pl.col("_withdrawn")).drop("_withdrawn")
    if not derived:
        note_withdrawn(
            register, writer.sets, table, rows.filter(pl.col(SOURCE).is_in(theirs[SOURCE].implode()))
        )
        erased += _erase_further_columns(writer, table, theirs)
        if table.item:
            left = _with_one_empty_scan(writer, table, left)
    writer.replace(name, left, owners, derived)
    return erased


def _with_one_empty_scan(writer: Writer, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """An emptied scan may now equal one that another source gave as empty."""
    is_empty = pl.col(table.item or "").is_null()
    empty = rows.filter(is_empty)
    if empty.is_empty():
        return rows
    return pl.concat(
        [rows.filter(~is_empty), merge(table, empty.clear(), empty, empty[SOURCE], writer.sets).rows]
    )


def _erase_further_columns(writer: Writer, table: Table, theirs: pl.DataFrame) -> Counter[str]:
    further, erased = FURTHER_COLUMNS.get(table.name), Counter[str]()
    if further not in writer.manifest.declared or further is None:
        return erased
    lines = theirs.select("participant", "time", _theirs=pl.col(LINE))
    for name, owners, stored in pieces_of(writer, further, set(theirs["participant"])):
        rows = stored.collect().with_row_index("_row")
        # Where no line was recorded, the whole scan goes.
        is_same_line = (pl.col(LINE) == pl.col("_theirs")).fill_null(True)
        found = rows.join(lines, on=["participant", "time"]).filter(is_same_line)["_row"].unique()
        if len(found):
            rewrite(writer, name, owners, rows.filter(~pl.col("_row").is_in(found.implode())))
            erased[further] += len(found)
    return erased
