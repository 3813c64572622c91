"""The end of every command that loads or corrects: making the study what its sources and settings give."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.loading import outsiders
from mdf.loading.corrections import follow_withdrawals
from mdf.loading.dropping import some_of
from mdf.loading.erasure import forget_their_uploads, remove_their_name
from mdf.loading.formats import load_files
from mdf.loading.gaps import with_admitted_lines
from mdf.loading.intake import Intake
from mdf.loading.ledger import Summary
from mdf.loading.renaming import follow_replaced_codes
from mdf.loading.retraction import retract
from mdf.loading.review import review
from mdf.loading.tables import reload_table
from mdf.loading.uploads import hold_unlisted, learn_from_withdrawn, read_waiting
from mdf.privacy.numbers import forget_unclaimed
from mdf.privacy.withdrawn import WITHDRAWN, is_kept_out
from mdf.study.editing import forget_unused_sets, pieces_of
from mdf.study.provenance import SOURCE, id_of
from mdf.study.sources import CONTEXTKIT, IMPORT, Source

ADMITTED = "lines that were set aside now fall within the roster's dates and the enrolment"
MOST_READINGS = 4  # of one source in one command; reading it can move an enrolment, which calls for another


def finish(
    loader: Intake, *, must_read: bool = True, before_agreement: Callable[[Intake], None] | None = None
) -> Summary:
    """Read what waits or has to be read again, review the rows, and ask about any cost.

    Raises MdfError if the user does not agree or, with `must_read`, if no line could be read.
    """
    writer, readings = loader.writer, Counter[str]()
    learn_from_withdrawn(loader)
    theirs = forget_their_uploads(writer, loader.register, loader.books)
    due = _due(loader, readings)
    while True:
        read_again(loader, due)
        read_waiting(loader, loader.register.uploads, lambda: _checkpoint(loader))
        follow_replaced_codes(loader)
        review(loader)
        follow_withdrawals(loader)
        _follow_aliases(loader)
        if not (due := _due(loader, readings)):
            break
    theirs += forget_their_uploads(writer, loader.register, loader.books)
    hold_unlisted(loader)
    if readings:
        loader.note(f"Read {counted(len(readings), 'source')} again, to apply the correction.")
    if uploads := [source for source in theirs if source.format == CONTEXTKIT]:
        loader.note(
            f"Not read: {counted(len(uploads), 'upload')} of people who withdrew, such as "
            f"{some_of([uploads[0].name])}. If the phone has a new holder, add them to the roster with their "
            "start date. Otherwise delete these."
        )
    _note_absent_sources(loader)
    _close_books(loader)
    if before_agreement:
        before_agreement(loader)
    if must_read and not (theirs or loader.is_correcting):
        _require_lines(loader)
    loader.agree()
    writer.rebuild_derived(everything=loader.is_correcting)
    return loader.summary


def _checkpoint(loader: Intake) -> None:
    """Commit the work so far, so that a long run survives a kill. A correction is all or nothing."""
    if not loader.is_correcting:
        review(loader)
    if not (loader.is_correcting or loader.costs):
        _close_books(loader)
        loader.writer.commit()


def _close_books(loader: Intake) -> None:
    writer, manifest = loader.writer, loader.writer.manifest
    loader.books.record()
    forget_unused_sets(writer)
    if loader.is_correcting:
        forget_unclaimed(writer)
    for source in loader.register.others if manifest.withdrawn else ():
        remove_their_name(writer, source)
    loader.register.save()


def _to_read_again(loader: Intake) -> list[tuple[Source, str]]:
    """The sources that the study does not hold as it should, each with the reason."""
    register, ownership = loader.register, loader.ownership
    admitted = {source.id for source in with_admitted_lines(register, ownership, loader.enrolment)}
    return [
        (source, source.reread_because or ADMITTED)
        for source in register.sources
        if (source.reread_because or source.id in admitted)
        and (source.format != CONTEXTKIT or ownership.tenures(source.device or ""))
    ]


def _due(loader: Intake, readings: Counter[str]) -> list[Source]:
    wanted = [source for source, _ in _to_read_again(loader) if readings[source.id] < MOST_READINGS]
    due = [source for source in wanted if loader.register.is_at_hand(source)]
    readings.update(source.id for source in due)
    return due


def read_again(loader: Intake, sources: list[Source]) -> None:
    """Take out these sources and read them afresh. Uploads are left waiting, to be read with the new ones."""
    loader.is_correcting |= bool(sources)
    retract(loader, sources)
    others = []
    for source in sources:
        source.reread_because = ""
        if source.format == CONTEXTKIT:
            source.waiting = True
        else:
            others.append(source)

    def reading(source: Source) -> tuple[str, str, dict[str, str]]:
        root = source.options.get("root", "")
        is_in_root = root and Path(source.path or "").is_relative_to(root)
        return source.format, root if is_in_root else source.path or "", source.options["columns"]

    for (format, path, columns), alike in groupby(sorted(others, key=lambda source: source.order), reading):
        if format == IMPORT:
            for source in alike:
                reload_table(loader, source)
        else:
            load_files(loader, format, [Path(path)], columns, only={source.id for source in alike})


def _note_absent_sources(loader: Intake) -> None:
    absent: dict[str, list[str]] = {}
    for source, reason in _to_read_again(loader):
        if not source.is_excused and not loader.register.is_at_hand(source):
            absent.setdefault(reason, []).append(source.path or source.name)
            source.is_excused = True
    for reason, names in absent.items():
        loader.costs.append(
            f"{counted(len(names), 'source')} cannot be found as before, and would have to be read again: "
            f"{some_of(names, 3)}. The cause is that {reason}. Put the files back, or add their folder to "
            "this command."
        )


def _follow_aliases(loader: Intake) -> None:
    """Online data names people by account or by code, and which participant that means can change."""
    writer, before = loader.writer, loader.aliases
    loader.aliases = after = outsiders.online_aliases(writer, loader.pseudonyms)
    former = writer.manifest.former_codes
    lost = {code for alias, code in before.items() if after.get(alias) != former.get(code, code)}
    lost = {code for code in lost if not is_kept_out(writer.manifest, code)}
    for table in (table for table in outsiders.ONLINE if table in writer.tables):
        owners = pl.Series(list(writer.manifest.owners(table)), dtype=pl.String)
        # An account that the roster did not know was taken for a participant's code.
        meant = outsiders.as_outsiders(owners, loader.pseudonyms).replace_strict(
            after, default=None, return_dtype=pl.String
        )
        codes = [*lost, *owners.filter(meant != owners)]
        names_them = pl.any_horizontal(pl.col("^(participant|other)$").is_in(codes))
        for _, _, rows in pieces_of(writer, table) if codes else ():
            for number in writer.sets.all_in(rows.filter(names_them).select(SOURCE).collect()[SOURCE]):
                if (source := loader.register.get(id_of(number))) and source.format == IMPORT:
                    source.reread_because = "an account or a code in it now stands for somebody else"
    outsiders.recognise_newcomers(writer, loader.pseudonyms)


def _require_lines(loader: Intake) -> None:
    summary = loader.summary
    has_read = loader.books.has_kept or summary.duplicate or summary.already_read
    if not (has_read or WITHDRAWN in summary.losses["reason"]):
        causes = summary.describe_losses(most=10) or ["  there are no lines of data"]
        raise MdfError("\n".join(["Nothing could be read:", *causes, *loader.notes]))
