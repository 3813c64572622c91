"""Deciding which stored rows stand, from all that the study now knows of each person.

A row can be shown wrong, or right after all, by a source that comes later. So such rows are held back and not
deleted, and the decision is made anew whenever a person's data changes. The order of loading leaves no trace.
"""

from collections import Counter

import polars as pl

from mdf.loading.clocks import WRONG_CLOCK, Era, has_several_eras, is_within, timed_tables, wrong_eras
from mdf.loading.dropping import Dropped, by_table
from mdf.loading.intake import Intake, is_before
from mdf.loading.ledger import DUPLICATE, KEPT, SET_ASIDE
from mdf.loading.ownership import BEFORE_ENROLMENT
from mdf.loading.precedence import READ_ANEW, REPEATED, REPLACED, Precedence, has_precedence
from mdf.schema import Table
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.editing import data_tables, groups_of, pieces_of, rewrite
from mdf.study.manifest import DERIVED, HIDDEN, NOBODY, UNLISTED, Manifest
from mdf.study.merge import as_logged, merge
from mdf.study.sources import IMPORT

RESTORED = "restored"
SENTENCES = {
    WRONG_CLOCK: "Held back for a wrong clock, as they lie far from the person's other data: {}.",
    REPLACED: "Replaced by a later import: {}.",
    READ_ANEW: "Held back, as an earlier mdf made them of lines that have now been read anew: {}.",
    RESTORED: "No longer held back: {}.",
}


def review(loader: Intake) -> None:
    """Judge the rows of everyone whose data has changed since the last review."""
    writer, changed = loader.writer, loader.changed_owners()
    manifest, people = writer.manifest, set[str]().union(*changed.values()) - {NOBODY}
    scattered = [participant for participant in people if has_several_eras(manifest, participant)]
    counts = {change: Counter[str]() for change in SENTENCES}
    _drop_early_history(loader, people)
    timed, others = timed_tables(manifest), loader.register.others
    for table in map(writer.schema, data_tables(writer)):
        wrong = {one: wrong_eras(manifest, table.name, one) for one in scattered if table.name in timed}
        due = {one for one in people if _is_misplaced(manifest, table.name, one, wrong.get(one, []))}
        has_hidden = HIDDEN + table.name in manifest.held
        if table.name in changed and (
            has_hidden or has_precedence(table, others, IMPORT in manifest.untraced)
        ):
            due |= changed[table.name]
        for group in groups_of(writer, table.name, due) if due else ():
            for change, rows in _review_rows(loader, table, group, wrong).items():
                counts.get(change, Counter())[table.name] += rows
    for change, tables in counts.items():
        if +tables:
            loader.note(SENTENCES[change].format(by_table(tables)))
    loader.mark_reviewed()


def _is_misplaced(manifest: Manifest, table: str, participant: str, wrong: list[Era]) -> bool:
    """Whether the manifest shows visible rows that have a wrong time, or hidden ones that may not have."""
    visible, hidden = (manifest.owners(name).get(participant, {}) for name in (table, HIDDEN + table))
    shows_wrong = any(is_within(part, wrong) for name, part in visible.items() if name != DERIVED)
    return shows_wrong or not all(is_within(part, wrong) for part in hidden.values())


def _review_rows(
    loader: Intake, table: Table, group: list[str] | None, wrong: dict[str, list[Era]]
) -> Counter[str]:
    """Move rows between the table and its hidden ones. Returns how many moved, by reason."""
    writer, books, reason, was_hidden = loader.writer, loader.books, pl.col("_reason"), pl.col("_was_hidden")
    visible = writer.traced(table.name, group).collect().with_columns(_was_hidden=False)
    hidden = writer.traced(HIDDEN + table.name, group).collect().with_columns(_was_hidden=True)
    rows = visible
    if hidden.height:  # a new row may repeat a hidden one
        rows = merge(table, visible, hidden, pl.zeros(hidden.height, pl.Int8, eager=True), writer.sets).rows
    rows = rows.with_columns(_reason=pl.when(_is_in(wrong, group or [])).then(pl.lit(WRONG_CLOCK)))
    rows = Precedence(table, loader.register.by_number(), writer.sets).judged(rows)

    gone, back = rows.filter(~was_hidden, reason.is_not_null()), rows.filter(was_hidden, reason.is_null())
    if gone.height or back.height or rows.height < visible.height + hidden.height:
        books.relabel(table.name, gone.filter(reason == REPEATED), DUPLICATE)
        books.relabel(table.name, gone.filter(reason != REPEATED), SET_ASIDE, reason)
        books.relabel(table.name, back, KEPT)
        writer.replace(table.name, rows.filter(reason.is_null()), group)
        writer.replace(
            HIDDEN + table.name, rows.filter(reason.is_not_null()).with_columns(as_logged(table)), group
        )
    is_news = not table.identity and table.name != "participants"
    return Counter(gone["_reason"].to_list()) + Counter({RESTORED: back.height * is_news})


def _is_in(wrong: dict[str, list[Era]], people: list[str]) -> pl.Expr:
    tests = [
        (pl.col("participant") == one) & pl.col("time").dt.epoch("ms").is_between(era.first, era.last)
        for one in people
        for era in wrong.get(one, [])
    ]
    return pl.any_horizontal(False, *tests)


def _drop_early_history(loader: Intake, people: set[str]) -> None:
    """Someone's enrolment can move later, once their first lines turn out to be wrong or are removed."""
    writer, manifest = loader.writer, loader.writer.manifest
    dumping = {number for number, source in loader.register.by_number().items() if source.dumps_history}
    dropped = Dropped(loader)
    for table in HISTORY_TABLES if dumping else ():
        firsts = [(one, part.first) for name in (table, HIDDEN + table) for one in people
                  for part in manifest.owners(name).get(one, {}).values()]  # fmt: skip
        joined = loader.enrolment.of({one for one, _ in firsts}, loader.ownership)
        due = {one for one, first in firsts if (enrolled := joined[one]) is None or (first or 0) < enrolled}
        for name, owners, stored in pieces_of(writer, table, due):
            if name.startswith(UNLISTED):
                continue
            rows = stored.collect()
            early = rows.filter(is_before(joined))
            if (dumped := writer.sets.given_by(early, dumping.__contains__)).height:
                otherwise_given = writer.sets.given_by(early, lambda number: number not in dumping)
                rewrite(writer, name, owners, pl.concat([rows.filter(~is_before(joined)), otherwise_given]))
                dropped.add(name, dumped.with_columns(_reason=pl.lit(BEFORE_ENROLMENT)))
    dropped.report()
