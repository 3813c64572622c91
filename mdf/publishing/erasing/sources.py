"""Taking someone who withdrew out of a study's list of sources and its ledger."""

import polars as pl

from mdf.loading.participants.erasure import redact_source_name
from mdf.loading.participants.ownership import Ownership
from mdf.loading.participants.withdrawn_phones import times_of_use
from mdf.loading.sources.catalog import SourceCatalog
from mdf.loading.sources.ledger import Ledger
from mdf.privacy.withdrawn import without_their_files
from mdf.study.provenance import UNKNOWN
from mdf.study.sources import ExcludedSpan, Source
from mdf.study.storage.manifest import EVER
from mdf.study.writing.editing import data_tables, rows_by_source
from mdf.study.writing.migration import imports_of_format_1
from mdf.study.writing.writer import Writer


def forget_sources(
    writer: Writer,
    catalog: SourceCatalog,
    ledger: Ledger,
    participant: str,
    installs: set[str],
    numbers: set[int],
) -> tuple[list[str], list[str]]:
    """Forget the sources that held only their data, now that their rows are gone.

    `numbers` are the sources of those rows. Returns the paths of the uploads that are theirs alone, and of
    the other files that hold their data.
    """
    uploads = [source for source in catalog.uploads if source.device in installs]
    files = [source for source in catalog.files if source.number in numbers or _names(source, participant)]
    theirs = [source for source in uploads if writer.has_withdrawn(source.device or "")]
    handed_over = [source for source in uploads if not writer.has_withdrawn(source.device or "")]
    tables = set(data_tables(writer))
    if not handed_over:  # an upload may feed any table, but a file says which it feeds
        tables &= {table for source in files for table in source.tables}
    still_giving = writer.sets.all_in(rows_by_source(writer, tables))
    used = [time for install in installs for span in times_of_use(writer.manifest, install) for time in span]

    partly_theirs = []
    shared_uploads = [source for source in handed_over if source.number in numbers or source.is_untraced]
    for source in (*files, *shared_uploads):
        their_gaps = [gap for gap in source.gaps if _is_theirs(writer, gap, participant)]
        source.gaps = [gap for gap in source.gaps if gap not in their_gaps]
        if source.number in still_giving or source.gaps or source.is_untraced:
            partly_theirs.append(source)
            if not source.has_codes:  # their install may turn out to have been someone else's for a time
                gap_ends = [time for gap in their_gaps for time in (gap.first, gap.last)]
                times = [*source.withdrawn_span, *used, *gap_ends]
                source.withdrawn_span = [min(times, default=-EVER), max(times, default=EVER)]
        else:
            theirs.append(source)
    own_uploads = sorted({source.path or "" for source in theirs if source.is_upload})
    other_files = [*(source for source in theirs if not source.is_upload), *partly_theirs]
    others = {source.path or source.name for source in other_files}
    if UNKNOWN in numbers:  # format 1 recorded the names of imported files, but not whose rows each gave
        others |= imports_of_format_1(writer)

    ledger.delete_entries_of(theirs)
    catalog.forget(theirs)
    _clear_ledger(writer, ledger, participant, installs)
    for source in catalog.files:
        redact_source_name(writer, source)
    return own_uploads, sorted(others)


def _is_theirs(writer: Writer, gap: ExcludedSpan, participant: str) -> bool:
    return gap.participant == participant or writer.has_withdrawn(gap.device or "")


def _names(source: Source, participant: str) -> bool:
    return source.options.get("participant") == participant or any(
        gap.participant == participant for gap in source.gaps
    )


def _clear_ledger(writer: Writer, ledger: Ledger, participant: str, installs: set[str]) -> None:
    """Delete the entries of their installs. Those of shared uploads go to the install's other holder."""
    ownership = Ownership(writer.stored("roster").collect(), writer.has_roster)
    ledger.edit(
        pl.col("device").is_in([one for one in installs if writer.has_withdrawn(one)]), pl.DataFrame.clear
    )
    ledger.edit(
        pl.col("participant") == participant,
        lambda entries: entries.with_columns(
            ownership.first_owner(entries["device"]).replace(participant, None)
        ),
    )
    ledger.edit(pl.col("device").is_null(), lambda entries: without_their_files(writer, entries))
