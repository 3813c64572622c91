"""`mdf sources`: what a study was loaded from."""

from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from mdf.loading.precedence import ROSTER_SOURCE
from mdf.study.commands import reads_study
from mdf.study.editing import BOOKS
from mdf.study.migration import sources_of_format_1
from mdf.study.provenance import UNKNOWN, SourceSets, id_of
from mdf.study.sources import Source, from_rows
from mdf.study.study import Study, StudyLike, open_study

COLUMNS: dict[str, Any] = {
    "id": pl.String,
    "format": pl.String,
    "name": pl.String,
    "path": pl.String,
    "rows": pl.Int64,
    "tables": pl.List(pl.String),
    "note": pl.String,
}


@reads_study()
def sources(study: StudyLike) -> pl.DataFrame:
    """List the files and frames that a study was loaded from. It changes nothing and needs no key.

    Args:
        study: The study's folder, or an open study.

    Returns:
        A row per source: its `id`, `format`, `name` and `path`; the `rows` and `tables` that it gives to the
        study, also if another source gives them too; and a `note` if anything is amiss.

    Example:
        >>> mdf.sources("study").select("name", "rows").rows()
        [('phq9.csv', 120)]
    """
    opened = open_study(study)
    is_old = opened.manifest.format_version == 1
    loaded = sources_of_format_1(opened) if is_old else from_rows(opened.stored("uploads").collect())
    rows = _rows_by_source(opened)
    listed = [
        (
            s.id,
            s.format,
            s.name,
            s.path,
            rows.get(s.number, Counter()).total(),
            sorted(rows.get(s.number, ())),
            _note(s),
        )
        for s in sorted(loaded, key=lambda source: (source.order, source.name))
    ]
    known = {ROSTER_SOURCE, *(source.number for source in loaded)}
    if untraced := sum((tables for number, tables in rows.items() if number not in known), Counter[str]()):
        note = "an earlier mdf stored these rows without their sources, or the list of sources was lost"
        listed.append(
            (id_of(UNKNOWN), "unknown", "not recorded", None, untraced.total(), sorted(untraced), note)
        )
    return pl.DataFrame(listed, COLUMNS, orient="row")


def _rows_by_source(study: Study) -> dict[int, Counter[str]]:
    sets, rows = SourceSets(study.manifest.shared), dict[int, Counter[str]]()
    for table in (name for name in study.tables if name not in BOOKS and not study.schema(name).internal):
        for number, count in study.source_numbers(table).group_by(pl.all()).len().collect().rows():
            for member in sets.members(number or UNKNOWN):
                rows.setdefault(member, Counter())[table] += count
    return rows


def _note(source: Source) -> str | None:
    notes = {
        "not read: the roster lacks its install": source.waiting,
        "its rows are among those with no recorded source": source.is_untraced,
        "to be read again when it is back": source.is_excused,
        "the file is gone": source.path and not Path(source.path).exists(),
    }
    return "; ".join(note for note, applies in notes.items() if applies) or None
