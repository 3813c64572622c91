"""Taking someone who withdrew out of a study's list of sources and its ledger."""

import polars as pl

from mdf.loading.bookkeeping import Bookkeeper
from mdf.loading.erasure import remove_their_name
from mdf.loading.handover import times_of_use
from mdf.loading.ownership import Ownership
from mdf.loading.register import Register
from mdf.privacy.withdrawn import without_their_files
from mdf.study.provenance import UNKNOWN
from mdf.study.sources import CONTEXTKIT, Gap, Source
from mdf.study.storage.manifest import EVER, Manifest
from mdf.study.writing.editing import data_tables, rows_by_source
from mdf.study.writing.writer import Writer


def forget_sources(
    writer: Writer,
    register: Register,
    books: Bookkeeper,
    participant: str,
    installs: set[str],
    numbers: set[int],
) -> tuple[list[str], list[str]]:
    """Forget the sources that held only their data, now that their rows are gone.

    `numbers` are the sources of those rows. Returns the paths of the uploads that are theirs alone, and of
    the other files that hold their data.
    """
    manifest = writer.manifest
    uploads = [source for source in register.uploads if source.device in installs]
    files = [source for source in register.others if source.number in numbers or _names(source, participant)]
    shared = [
        source for source in uploads if not manifest.has_withdrawn(source.device or "")
    ]  # it changed hands
    tables = (
        data_tables(writer)
        if shared
        else {t for source in files for t in source.tables} & set(data_tables(writer))
    )
    still_giving = writer.sets.all_in(rows_by_source(writer, tables))

    theirs = [source for source in uploads if manifest.has_withdrawn(source.device or "")]
    partly_theirs, used = (
        [],
        [time for one in installs for span in times_of_use(manifest, one) for time in span],
    )
    for source in (*files, *(source for source in shared if source.number in numbers or source.is_untraced)):
        their_gaps = [gap for gap in source.gaps if _is_theirs(manifest, gap, participant)]
        source.gaps = [gap for gap in source.gaps if gap not in their_gaps]
        if source.number in still_giving or source.gaps or source.is_untraced:
            partly_theirs.append(source)
            if not source.has_codes:  # their install may turn out to have been someone else's for a time
                times = [
                    *source.withdrawn_span,
                    *used,
                    *(t for gap in their_gaps for t in (gap.first, gap.last)),
                ]
                source.withdrawn_span = [min(times, default=-EVER), max(times, default=EVER)]
        else:
            theirs.append(source)
    named = [
        source
        for source in (*theirs, *partly_theirs)
        if source.format != CONTEXTKIT or source in partly_theirs
    ]
    others = {source.path or source.name for source in named} | _untraced_imports(writer, numbers)
    own_uploads = sorted({source.path or "" for source in theirs if source.format == CONTEXTKIT})

    books.retract(theirs)
    register.forget(theirs)
    _clear_ledger(writer, books, participant, installs)
    for source in register.others:
        remove_their_name(writer, source)
    return own_uploads, sorted(others)


def _is_theirs(manifest: Manifest, gap: Gap, participant: str) -> bool:
    return gap.participant == participant or manifest.has_withdrawn(gap.device or "")


def _names(source: Source, participant: str) -> bool:
    return source.options.get("participant") == participant or any(
        g.participant == participant for g in source.gaps
    )


def _untraced_imports(writer: Writer, numbers: set[int]) -> set[str]:
    """Format 1 recorded the names of imported files, but not whose rows each gave."""
    if UNKNOWN not in numbers:
        return set()
    is_untraced_import = (
        pl.col("source").is_null() & pl.col("device").is_null() & (pl.col("outcome") == "kept")
    )
    return set(
        writer.stored("ledger").filter(is_untraced_import).select("archive").unique().collect()["archive"]
    )


def _clear_ledger(writer: Writer, books: Bookkeeper, participant: str, installs: set[str]) -> None:
    """What is left of their entries is about uploads that hold someone else's rows too."""
    manifest = writer.manifest
    ownership = Ownership(writer.stored("roster").collect(), manifest.has_roster)
    books.edit(
        pl.col("device").is_in([one for one in installs if manifest.has_withdrawn(one)]), pl.DataFrame.clear
    )
    books.edit(
        pl.col("participant") == participant,
        lambda entries: entries.with_columns(
            ownership.first_owner(entries["device"]).replace(participant, None)
        ),
    )
    books.edit(pl.col("device").is_null(), lambda entries: without_their_files(writer, entries))
