"""Remembering when a source had lines that were not stored, and noticing when a correction admits them."""

from collections.abc import Iterator

import polars as pl

from mdf.loading.enrolment import Enrolment
from mdf.loading.ownership import AFTER_LEAVING, BEFORE_ENROLMENT, NOT_IN_ROSTER, Ownership
from mdf.loading.register import Register
from mdf.schema import Table
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.provenance import SOURCE, UNKNOWN, SourceSets, id_of
from mdf.study.sources import EVER, Gap, Source


def note_gaps(
    register: Register, sets: SourceSets, ownership: Ownership, table: Table, rows: pl.DataFrame
) -> None:
    """Note on their sources the times of `rows` whose `_reason` is the roster or the enrolment."""
    rows = rows.filter(pl.col("_reason").is_in([NOT_IN_ROSTER, BEFORE_ENROLMENT, AFTER_LEAVING]))
    if rows.is_empty():
        return
    first, last = _bounds(table, rows)
    device = pl.col("device") if "device" in rows.columns else pl.lit(None, pl.String)
    # Lines are grouped by the pause between two tenures in which they fall, so that a gap holds no tenure.
    starts = {
        start
        for one in rows.select(device).to_series().unique()
        if one
        for _, start, _ in ownership.spans(one)
    }
    pause = pl.lit(pl.Series(sorted(starts), dtype=pl.Int64)).search_sorted(first, side="right")
    found = (
        rows.with_columns(_first=first, _last=last, _device=device)
        .with_columns(_pause=pause if table.time_column and starts else 0)
        .group_by(SOURCE, "_device", "participant", "_reason", "_pause")
        .agg(pl.col("_first").min(), pl.col("_last").max())
        .sort(SOURCE, "_device", "participant", "_first")
    )
    for number, install, participant, _, _, earliest, latest in found.rows():
        # Rows with no recorded source may have come from any upload of their install that format 1 read.
        is_untraced = UNKNOWN in sets.members(number)
        untraced = (
            [s for s in register.uploads if s.is_untraced and s.device == install] if is_untraced else []
        )
        for source in (*_sources(register, sets, number), *untraced):
            is_history = source.dumps_history and table.name in HISTORY_TABLES
            gap = Gap(install, participant if source.has_codes else None, is_history, earliest, latest)
            if gap not in source.gaps:
                source.gaps = sorted([*source.gaps, gap], key=repr)


def note_withdrawn(register: Register, sets: SourceSets, table: Table, rows: pl.DataFrame) -> None:
    """Note that the sources of `rows` name someone who withdrew.

    It takes all the rows of such a source, so that the span does not tell when they were seen.
    """
    first, last = _bounds(table, rows)
    spans = (
        rows.with_columns(_first=first, _last=last).group_by(SOURCE).agg(pl.min("_first"), pl.max("_last"))
    )
    for number, earliest, latest in spans.rows():
        for source in _sources(register, sets, number):
            times = [*source.withdrawn_span, earliest, latest]
            source.withdrawn_span = [min(times), max(times)]


def with_admitted_lines(register: Register, ownership: Ownership, enrolment: Enrolment) -> Iterator[Source]:
    """The sources with a gap that the roster and the enrolments now reach into."""
    for source in register.sources:
        if any(_is_admitted(gap, ownership, enrolment) for gap in source.gaps):
            yield source


def _is_admitted(gap: Gap, ownership: Ownership, enrolment: Enrolment) -> bool:
    if not (gap.participant or gap.device):  # no roster can give an owner to lines that name none
        return False
    tenures = [(gap.participant, -EVER, EVER)] if gap.participant else ownership.spans(gap.device or "")
    for holder, first, last in tenures:
        if max(first, gap.first) > (latest := min(last, gap.last)):
            continue
        if not gap.is_history:
            return True
        earliest = enrolment.at_the_earliest(holder, ownership)
        if (
            earliest is not None
            and earliest <= latest
            and (enrolment.of([holder], ownership)[holder] or 0) <= latest
        ):
            return True
    return False


def _bounds(table: Table, rows: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
    """Each row's time, as its first and its last. A row with none could be from any time."""
    has_time = table.time_column in rows.columns
    time = pl.col(table.time_column or "").dt.epoch("ms") if has_time else pl.lit(None, pl.Int64)
    return time.fill_null(-EVER), time.fill_null(EVER)


def _sources(register: Register, sets: SourceSets, number: int) -> Iterator[Source]:
    return filter(None, (register.get(id_of(member)) for member in sets.members(number)))
