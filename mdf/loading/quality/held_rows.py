"""Deciding which stored rows are visible and which are held back, from all that the study knows of a person.

A source that comes later can show a row to be wrong, or right after all. So doubtful rows are held and not
deleted, and the decision is made afresh whenever a person's data changes. The result does not depend on the
order of loading.
"""

from collections import Counter

import polars as pl

from mdf.loading.corrections.dropped_rows import DroppedRows
from mdf.loading.loader import Loader, is_before_enrolment
from mdf.loading.participants.ownership import BEFORE_ENROLMENT
from mdf.loading.quality.clocks import WRONG_CLOCK, Era, has_several_eras, is_within, timed_tables, wrong_eras
from mdf.loading.quality.precedence import READ_ANEW, REPEATED, REPLACED, Precedence, has_precedence
from mdf.loading.sources.ledger import DUPLICATE, KEPT, SET_ASIDE
from mdf.loading.summary import describe_rows
from mdf.schema import Table
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.sources import IMPORT
from mdf.study.storage.manifest import DERIVED, HIDDEN, NOBODY, UNLISTED, Manifest
from mdf.study.writing.editing import data_tables, participant_batches, rewrite, traced_batches
from mdf.study.writing.merge import as_logged, merge

RESTORED = "restored"
NOTES = {
    WRONG_CLOCK: "Held back for a wrong clock, as they lie far from the person's other data: {}.",
    REPLACED: "Replaced by a later import: {}.",
    READ_ANEW: "Held back, as an earlier mdf made them of lines that have now been read anew: {}.",
    RESTORED: "No longer held back: {}.",
}


def update_held_rows(loader: Loader) -> None:
    """Hold or restore the rows of everyone whose data has changed since the last call."""
    writer, changed = loader.writer, loader.changed_owners()
    manifest, people = writer.manifest, set[str]().union(*changed.values()) - {NOBODY}
    with_several_eras = [participant for participant in people if has_several_eras(manifest, participant)]
    counts = {change: Counter[str]() for change in NOTES}
    _drop_early_history(loader, people)
    timed, files = timed_tables(manifest), loader.catalog.files
    has_untraced = IMPORT in manifest.untraced
    for table in map(writer.schema, data_tables(writer)):
        wrong_eras_of = {
            person: wrong_eras(manifest, table.name, person)
            for person in with_several_eras
            if table.name in timed
        }
        affected = {
            person
            for person in people
            if _is_misplaced(manifest, table.name, person, wrong_eras_of.get(person, []))
        }
        has_hidden = HIDDEN + table.name in manifest.held
        if table.name in changed and (has_hidden or has_precedence(table, files, has_untraced)):
            affected |= changed[table.name]
        for group in participant_batches(writer, table.name, affected) if affected else ():
            for change, rows in _update_group(loader, table, group, wrong_eras_of).items():
                counts.get(change, Counter())[table.name] += rows
    for change, tables in counts.items():
        if tables.total():
            loader.note(NOTES[change].format(describe_rows(tables)))
    loader.clear_changes()


def _is_misplaced(manifest: Manifest, table: str, participant: str, wrong: list[Era]) -> bool:
    """Whether the manifest shows visible rows that have a wrong time, or hidden ones that may not have."""
    visible, hidden = (manifest.owners(name).get(participant, {}) for name in (table, HIDDEN + table))
    shows_wrong = any(is_within(part, wrong) for name, part in visible.items() if name != DERIVED)
    return shows_wrong or not all(is_within(part, wrong) for part in hidden.values())


def _update_group(
    loader: Loader, table: Table, group: list[str] | None, wrong_eras_of: dict[str, list[Era]]
) -> Counter[str]:
    """Move a group's rows between a table and its held rows. Returns how many moved, by reason."""
    writer, ledger = loader.writer, loader.ledger
    reason, was_hidden = pl.col("_reason"), pl.col("_was_hidden")
    visible = writer.traced(table.name, group).collect().with_columns(_was_hidden=False)
    hidden = writer.traced(HIDDEN + table.name, group).collect().with_columns(_was_hidden=True)
    rows = visible
    if hidden.height:  # a new row may repeat a hidden one
        rows = merge(table, visible, hidden, pl.zeros(hidden.height, pl.Int8, eager=True), writer.sets).rows
    rows = rows.with_columns(
        _reason=pl.when(_has_wrong_clock(wrong_eras_of, group or [])).then(pl.lit(WRONG_CLOCK))
    )
    rows = Precedence(table, loader.catalog.by_number(), writer.sets).with_reasons(rows)

    newly_held = rows.filter(~was_hidden, reason.is_not_null())
    restored = rows.filter(was_hidden, reason.is_null())
    if newly_held.height or restored.height or rows.height < visible.height + hidden.height:
        ledger.relabel(table.name, newly_held.filter(reason == REPEATED), DUPLICATE)
        ledger.relabel(table.name, newly_held.filter(reason != REPEATED), SET_ASIDE, reason)
        ledger.relabel(table.name, restored, KEPT)
        writer.replace(table.name, rows.filter(reason.is_null()), group)
        writer.replace(
            HIDDEN + table.name, rows.filter(reason.is_not_null()).with_columns(as_logged(table)), group
        )
    moved = Counter(newly_held["_reason"].to_list())
    # Which of several equal rows is the visible one is of no interest to the user.
    if not table.identity and table.name != "participants":
        moved[RESTORED] = restored.height
    return moved


def _has_wrong_clock(wrong_eras_of: dict[str, list[Era]], people: list[str]) -> pl.Expr:
    """Whether a row lies in an era in which its participant's clock was wrong."""
    tests = [
        (pl.col("participant") == person) & pl.col("time").dt.epoch("ms").is_between(era.first, era.last)
        for person in people
        for era in wrong_eras_of.get(person, [])
    ]
    return pl.any_horizontal(False, *tests)


def _drop_early_history(loader: Loader, people: set[str]) -> None:
    """Delete the calls and messages that now lie before enrolment.

    An enrolment moves later when the person's first lines turn out to be wrong, or are removed.
    """
    writer = loader.writer
    history_sources = {
        number for number, source in loader.catalog.by_number().items() if source.dumps_history
    }
    dropped = DroppedRows(loader)
    for table in HISTORY_TABLES if history_sources else ():
        firsts = [
            (person, part.first)
            for name in (table, HIDDEN + table)
            for person in people
            for part in writer.parts_of(name, person).values()
        ]
        enrolments = loader.enrolment.of({person for person, _ in firsts}, loader.ownership)
        affected = {
            person
            for person, first in firsts
            if (enrolled := enrolments[person]) is None or (first or 0) < enrolled
        }
        for name, owners, stored in traced_batches(writer, table, affected):
            if name.startswith(UNLISTED):
                continue
            rows, is_early = stored.collect(), is_before_enrolment(enrolments)
            early = rows.filter(is_early)
            if (early_history := writer.sets.given_by(early, history_sources.__contains__)).height:
                otherwise_given = writer.sets.given_by(early, lambda number: number not in history_sources)
                rewrite(writer, name, owners, pl.concat([rows.filter(~is_early), otherwise_given]))
                dropped.add(name, early_history.with_columns(_reason=pl.lit(BEFORE_ENROLMENT)))
    dropped.report()
