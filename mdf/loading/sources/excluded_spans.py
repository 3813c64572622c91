"""The times at which a source has lines that consent does not cover.

Such lines are never stored. Only their span of time is recorded on the source, so that it can be read again
when a correction of the roster admits them.
"""

from collections.abc import Iterator

import polars as pl

from mdf.loading.participants.enrolment import Enrolment
from mdf.loading.participants.ownership import AFTER_LEAVING, BEFORE_ENROLMENT, NOT_IN_ROSTER, Ownership
from mdf.loading.sources.catalog import SourceCatalog
from mdf.schema import Table
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.provenance import SOURCE, UNKNOWN, SourceSets, id_of
from mdf.study.sources import ExcludedSpan, Source
from mdf.study.storage.manifest import EVER


def record_excluded_spans(
    catalog: SourceCatalog, sets: SourceSets, ownership: Ownership, table: Table, rows: pl.DataFrame
) -> None:
    """Record on their sources the times of those `rows` that the roster or the enrolment excludes."""
    rows = rows.filter(pl.col("_reason").is_in([NOT_IN_ROSTER, BEFORE_ENROLMENT, AFTER_LEAVING]))
    if rows.is_empty():
        return
    first, last = _bounds(table, rows)
    device = pl.col("device") if "device" in rows.columns else pl.lit(None, pl.String)
    # Lines are grouped by the next start of an assignment, so that no span has an assignment inside it.
    starts = {
        start
        for install in rows.select(device).to_series().unique()
        if install
        for _, start, _ in ownership.spans(install)
    }
    next_start = pl.lit(pl.Series(sorted(starts), dtype=pl.Int64)).search_sorted(first, side="right")
    spans = (
        rows.with_columns(_first=first, _last=last, _device=device)
        .with_columns(_next_start=next_start if table.time_column and starts else 0)
        .group_by(SOURCE, "_device", "participant", "_reason", "_next_start")
        .agg(pl.col("_first").min(), pl.col("_last").max())
        .sort(SOURCE, "_device", "participant", "_first")
    )
    for number, install, participant, _, _, earliest, latest in spans.rows():
        # Rows with no recorded source may have come from any upload of their install that format 1 read.
        is_untraced = UNKNOWN in sets.members(number)
        untraced = (
            [s for s in catalog.uploads if s.is_untraced and s.device == install] if is_untraced else []
        )
        for source in (*_sources(catalog, sets, number), *untraced):
            is_history = source.dumps_history and table.name in HISTORY_TABLES
            gap = ExcludedSpan(
                install, participant if source.has_codes else None, is_history, earliest, latest
            )
            if gap not in source.gaps:
                source.gaps = sorted([*source.gaps, gap], key=repr)


def record_withdrawn_span(catalog: SourceCatalog, sets: SourceSets, table: Table, rows: pl.DataFrame) -> None:
    """Record that the sources of `rows` name someone who withdrew.

    `rows` must be all the rows of such a source, so that the span does not tell when that person was seen.
    """
    first, last = _bounds(table, rows)
    spans = (
        rows.with_columns(_first=first, _last=last).group_by(SOURCE).agg(pl.min("_first"), pl.max("_last"))
    )
    for number, earliest, latest in spans.rows():
        for source in _sources(catalog, sets, number):
            times = [*source.withdrawn_span, earliest, latest]
            source.withdrawn_span = [min(times), max(times)]


def sources_with_admitted_lines(
    catalog: SourceCatalog, ownership: Ownership, enrolment: Enrolment
) -> Iterator[Source]:
    """The sources with an excluded span that the present roster and enrolments overlap."""
    for source in catalog.sources:
        if any(_is_admitted(gap, ownership, enrolment) for gap in source.gaps):
            yield source


def _is_admitted(gap: ExcludedSpan, ownership: Ownership, enrolment: Enrolment) -> bool:
    if not (gap.participant or gap.device):  # no roster can give an owner to lines that name none
        return False
    assignments = [(gap.participant, -EVER, EVER)] if gap.participant else ownership.spans(gap.device or "")
    for holder, first, last in assignments:
        if max(first, gap.first) > (latest := min(last, gap.last)):
            continue
        if not gap.is_history:
            return True
        earliest = enrolment.at_the_earliest(holder, ownership)
        may_have_enrolled = earliest is not None and earliest <= latest  # this needs no file to be read
        if may_have_enrolled and (enrolment.of([holder], ownership)[holder] or 0) <= latest:
            return True
    return False


def _bounds(table: Table, rows: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
    """The earliest and latest possible time of each row, in epoch ms. A row with no time has no limits."""
    has_time = table.time_column in rows.columns
    time = pl.col(table.time_column or "").dt.epoch("ms") if has_time else pl.lit(None, pl.Int64)
    return time.fill_null(-EVER), time.fill_null(EVER)


def _sources(catalog: SourceCatalog, sets: SourceSets, number: int) -> Iterator[Source]:
    return filter(None, (catalog.get(id_of(member)) for member in sets.members(number)))
