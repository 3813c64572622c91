"""Changing rows that are already stored, held ones too, without losing track of their sources."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

import polars as pl

from mdf._utils.batching import LARGE_BATCH_CELLS, up_to
from mdf.study.provenance import SOURCE, id_of
from mdf.study.storage.manifest import table_of, with_held
from mdf.study.writing.writer import Writer

BOOKS = ("ledger", "uploads", "roster")  # mdf writes these itself, so their rows have no source

People = Collection[str] | None  # None is everyone


def data_tables(writer: Writer) -> list[str]:
    """The tables that have rows, visible or held, apart from those that mdf writes itself."""
    names = {table_of(name) for name in (*writer.manifest.parts, *writer.manifest.held)}
    return sorted(names - set(BOOKS))


def participant_batches(writer: Writer, table: str, people: People = None) -> list[list[str] | None]:
    """Those of `people` who have rows in a table, in batches that fit in memory. None is a whole table."""
    schema, sizes = writer.schema(table), Counter[str]()
    for name in with_held(table):
        sizes.update(writer.row_counts(name))
    if not (schema.partitioned and "participant" in schema):
        return [None] if sizes else []
    owners = sorted(sizes if people is None else sizes.keys() & set(people))
    return list(up_to(LARGE_BATCH_CELLS // len(schema.columns), owners, sizes.__getitem__))


def traced_batches(
    writer: Writer, table: str, people: People = None
) -> Iterator[tuple[str, People, pl.LazyFrame]]:
    """A table's visible and held source rows in batches, each with its stored name and its owners."""
    for batch in participant_batches(writer, table, people):
        for name in with_held(table):
            if writer.manifest.listed(name, batch, derived=False):
                yield name, batch, writer.traced(name, batch)


def batches_from_sources(
    writer: Writer, table: str, is_chosen: Callable[[int], bool], people: People = None
) -> Iterator[tuple[str, People, pl.DataFrame]]:
    """As `traced_batches`, for just the participants who have rows from a chosen source."""
    for name, batch, rows in traced_batches(writer, table, people):
        seen = rows.select([SOURCE, "participant"] if batch else [SOURCE]).unique().collect()
        found = seen.filter(writer.sets.any_of(seen, is_chosen))
        if found.height:
            owners = batch and sorted(set(found["participant"]))
            yield name, owners, writer.traced(name, owners).collect()


def add_distinct(writer: Writer, name: str, rows: pl.DataFrame) -> None:
    """Store rows that have been stored before, so that equal ones among them are distinct things."""
    if rows.height:
        writer.append(name, rows, pl.zeros(rows.height, pl.Int8, eager=True))


def rewrite(
    writer: Writer, name: str, owners: People, staying: pl.DataFrame, changed: pl.DataFrame | None = None
) -> None:
    """Make `staying` the rows of `owners`, and merge in `changed` rows, which may now be someone else's."""
    writer.replace(name, staying, owners)
    if changed is not None:
        add_distinct(writer, name, changed)


def remove_sources(
    writer: Writer, numbers: Collection[int], tables: Collection[str], people: People = None
) -> Counter[str]:
    """Take these sources' rows out, unless another gave them too. Returns the visible rows that went."""
    removed = Counter[str]()
    for table in tables:
        for name, owners, rows in batches_from_sources(writer, table, numbers.__contains__, people):
            others = writer.sets.given_by(rows, lambda number: number not in numbers)
            rewrite(writer, name, owners, others)
            if name == table:
                removed[table] += rows.height - others.height
    return +removed


def rows_by_source(
    writer: Writer, tables: Collection[str], people: People = None, where: pl.Expr | bool = True
) -> Counter[int]:
    """How many visible and held rows carry each number of a source or of a set of sources."""
    counts = Counter[int]()
    for table in tables:
        for _, _, rows in traced_batches(writer, table, people):
            counts.update(dict(rows.filter(where).group_by(SOURCE).len().collect().rows()))
    return counts


def forget_unused_sets(writer: Writer) -> None:
    """Drop the sets of sources that no row has any more. This is slow, so it waits until they double."""
    manifest = writer.manifest
    if len(manifest.shared) > 2 * manifest.shared_in_use + 1000:
        in_use = set(map(id_of, rows_by_source(writer, data_tables(writer))))
        manifest.shared = {set_id: members for set_id, members in manifest.shared.items() if set_id in in_use}
        manifest.shared_in_use = len(manifest.shared)
