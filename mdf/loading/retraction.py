"""Undoing the loading of sources, to remove them or to read them afresh."""

from collections import Counter

from mdf.loading.intake import Intake
from mdf.study.editing import data_tables, remove_sources
from mdf.study.manifest import UNLISTED
from mdf.study.sources import CONTEXTKIT, Source


def retract(loader: Intake, sources: list[Source]) -> Counter[str]:
    """Take out the rows and ledger entries of `sources`. Returns the visible rows that went, by table.

    The rows of a source that format 1 read cannot be told from others, so they stay.
    """
    writer, traced = loader.writer, [source for source in sources if not source.is_untraced]
    if not traced:
        return Counter()
    loader.is_correcting = True
    loader.books.retract(traced)
    tables, people = set(data_tables(writer)), None
    if all(source.format == CONTEXTKIT for source in traced):
        unlisted = {owner for name, owner, _, _ in writer.manifest.files() if name.startswith(UNLISTED)}
        people = unlisted.union(*(loader.ownership.holders(source.device or "") for source in traced))
    elif not any(source.format == CONTEXTKIT for source in traced):
        tables &= {table for source in traced for table in source.tables}
    for source in traced:
        source.has_rows, source.gaps, source.numbers = False, [], ""
    return remove_sources(writer, {source.number for source in traced}, sorted(tables), people)
