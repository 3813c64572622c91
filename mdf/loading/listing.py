"""`mdf sources`: what a study was loaded from."""

from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from mdf._utils.arguments import checks_types
from mdf.loading.quality.precedence import ROSTER_SOURCE
from mdf.study.commands import reads_study
from mdf.study.provenance import UNKNOWN, SourceSets, id_of
from mdf.study.reader import StudyReader
from mdf.study.sources import Source, from_rows
from mdf.study.study import StudyLike, open_study
from mdf.study.writing.editing import BOOKS
from mdf.study.writing.migration import sources_of_format_1

SCHEMA: dict[str, Any] = {
    "id": pl.String,
    "format": pl.String,
    "name": pl.String,
    "path": pl.String,
    "rows": pl.Int64,
    "tables": pl.List(pl.String),
    "note": pl.String,
}


@checks_types
@reads_study()
def sources(study: StudyLike) -> pl.DataFrame:
    """List the files and frames that a study was loaded from. It changes nothing and needs no key.

    Args:
        study: The study's folder, or an open study.

    Returns:
        A row per source: its `id`, `format`, `name` and `path`; the `rows` and `tables` that it gives to the
        study, also if another source gives them too; and a `note` if anything is amiss.

    Example:
        >>> import polars as pl
        >>> ties = pl.DataFrame({"participant": ["ann", "ann"], "other": ["bob", "cat"]})
        >>> _ = mdf.import_table("edges", ties, "graph-study")
        >>> mdf.sources("graph-study").select("format", "name", "rows", "tables").rows()
        [('import', 'the frame', 2, ['edges'])]
    """
    opened = open_study(study)
    is_format_1 = opened.manifest.format_version == 1
    loaded = sources_of_format_1(opened) if is_format_1 else from_rows(opened.stored("uploads").collect())
    rows = _rows_by_source(opened)
    listed = [
        (
            source.id,
            source.format,
            source.name,
            source.path,
            rows.get(source.number, Counter()).total(),
            sorted(rows.get(source.number, ())),
            _note(source),
        )
        for source in sorted(loaded, key=lambda source: (source.order, source.name))
    ]
    known = {ROSTER_SOURCE, *(source.number for source in loaded)}
    if untraced := sum((tables for number, tables in rows.items() if number not in known), Counter[str]()):
        note = "an earlier mdf stored these rows without their sources, or the list of sources was lost"
        listed.append(
            (id_of(UNKNOWN), "unknown", "not recorded", None, untraced.total(), sorted(untraced), note)
        )
    return pl.DataFrame(listed, SCHEMA, orient="row")


def _rows_by_source(study: StudyReader) -> dict[int, Counter[str]]:
    """For the number of each source, how many rows it gives to each table."""
    sets, rows = SourceSets(study.manifest.shared), dict[int, Counter[str]]()
    for table in (name for name in study.tables if name not in BOOKS and not study.schema(name).internal):
        for number, count in study.source_numbers(table).group_by(pl.all()).len().collect().rows():
            for member in sets.members(number or UNKNOWN):
                rows.setdefault(member, Counter())[table] += count
    return rows


def _note(source: Source) -> str | None:
    """What is amiss with a source, if anything."""
    notes = {
        "not read: the roster lacks its install": source.waiting,
        "its rows are among those with no recorded source": source.is_untraced,
        "to be read again when it is back": source.is_excused,
        "the file is gone": source.path and not Path(source.path).exists(),
    }
    return "; ".join(note for note, applies in notes.items() if applies) or None
