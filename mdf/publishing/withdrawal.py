"""`mdf withdraw`: taking a participant out of a study, for good."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from mdf.errors import unknown
from mdf.loading.ledger import totals
from mdf.privacy.withdrawn import digest, is_kept_out, keep_out, naming_columns, sort_out
from mdf.schema import Privacy, Table
from mdf.study.identities import claims
from mdf.study.manifest import NOBODY
from mdf.study.steps import STEPS, is_stale
from mdf.study.study import StudyLike
from mdf.study.writer import Writer, writing


@dataclass
class Withdrawal:
    """Rows by table that go, and the files outside the study that still hold the person's data."""

    participant: str
    own_rows: dict[str, int] = field(default_factory=dict)
    others_rows: dict[str, int] = field(default_factory=dict)
    uploads: list[str] = field(default_factory=list)
    imported: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    releases: list[str] = field(default_factory=list)
    done: bool = False

    def __str__(self) -> str:
        sections = {
            f"Rows of {self.participant}": [f"{table}: {n:,}" for table, n in self.own_rows.items()],
            "Other people's rows that name them": [
                f"{table}: {n:,}" for table, n in self.others_rows.items()
            ],
            "Raw uploads that still hold their data, for you to delete": self.uploads,
            "Other source files that may hold it": self.imported,
            "Models that learnt from it, for you to train again": self.models,
            "Releases that hold it": self.releases,
        }
        text = [
            f"{title}:\n" + "".join(f"  {item}\n" for item in items)
            for title, items in sections.items()
            if items
        ]
        if not text:
            return f"{self.participant} has already been withdrawn."
        return "".join(text) + "Other people's raw uploads, and any exports and reports, may also name them."


class _DeclinedError(Exception):
    pass


def withdraw(
    study: StudyLike, participant: str, *, confirm: Callable[[Withdrawal], bool] | None = None
) -> Withdrawal:
    """Remove a participant's rows, and every sighting, call and online interaction that names them.

    They are kept out of whatever is ingested or imported later. `confirm` is shown what will go, and nothing
    changes unless it returns True. The change is all or nothing, and needs no key.
    """
    result = Withdrawal(participant)
    try:
        with writing(study) as writer:
            if not is_kept_out(writer.manifest, participant):
                _remove(writer, result)
                if confirm and not confirm(result):
                    raise _DeclinedError
            _rebuild_derived(writer)
    except _DeclinedError:
        return result
    result.done = True
    return result


def _remove(writer: Writer, result: Withdrawal) -> None:
    manifest, participant = writer.manifest, result.participant
    if participant not in writer.participants and participant not in (known := _codes(writer)):
        raise unknown("participant", participant, known)
    _keep_out_identifiers(writer, participant)
    _remove_from_books(writer, result)
    for table in map(writer.schema, writer.tables):
        if table.name not in ("ledger", "uploads") and naming_columns(table):
            _remove_from(writer, table, result)
    for kind, paths in ((manifest.models, result.models), (manifest.releases, result.releases)):
        paths += [path for path, people in kind.items() if participant in people]
        kind.update({path: [code for code in kind[path] if code != participant] for path in paths})


def _keep_out_identifiers(writer: Writer, participant: str) -> None:
    keep_out(writer.manifest, participant)
    tables = (writer.schema("hardware"), writer.schema("roster"))
    held = claims(
        writer, sorted({c.name for t in tables for c in t.columns if c.privacy is Privacy.IDENTIFIER})
    )
    shared = set(held.filter(pl.col("other") != participant)["identifier"])
    theirs = held.filter(other=participant).select("identifier", pl.col("first", "last").dt.epoch("ms"))
    for identifier, first, last in theirs.rows():
        if identifier not in shared:
            keep_out(writer.manifest, identifier)
        elif first is not None or last is not None:
            keep_out(writer.manifest, identifier, first, last)
    for table, column in (("ledger", "device"), ("posts", "post")):
        own = writer.stored(table, [participant]).select(pl.col(column).unique().drop_nulls()).collect()
        for identifier in set(own.to_series()) - shared:
            keep_out(writer.manifest, identifier)


def _remove_from_books(writer: Writer, result: Withdrawal) -> None:
    manifest, uploads = writer.manifest, writer.stored("uploads").collect()
    devices = uploads["device"].unique()
    gone = [device for device in devices if is_kept_out(manifest, device)]
    touched = [device for device in devices if digest(manifest, device) in manifest.withdrawn]
    result.uploads = sorted(set(uploads.filter(pl.col("device").is_in(touched))["path"]))
    writer.replace("uploads", uploads.filter(~pl.col("device").is_in(gone)))

    unowned = writer.stored("ledger", [NOBODY]).filter(pl.col("device").is_null(), outcome="kept").collect()
    own_tables = [table for table, owners in manifest.parts.items() if result.participant in owners]
    result.imported = sorted(set(unowned.filter(pl.col("table").is_in(own_tables))["archive"]))
    _unname_files(writer, result.participant)

    entries = writer.stored("ledger", [result.participant]).collect()
    is_shared = pl.col("device").is_in(sorted(set(touched) - set(gone)))  # a phone that changed hands
    writer.clear("ledger", [result.participant])
    writer.extend("ledger", entries.filter(is_shared).with_columns(participant=None))
    for outcome, lines in totals(entries.filter(~is_shared)).items():
        manifest.lines[outcome] = manifest.lines.get(outcome, 0) - lines


def _unname_files(writer: Writer, participant: str) -> None:
    """An imported file is often named after its person. A number in a name is as likely a year or a part."""
    if participant.isdigit():
        return
    word = f"(?i)(^|[^[:alnum:]]){pl.escape_regex(participant)}($|[^[:alnum:]])"
    unowned = writer.stored("ledger", [NOBODY]).collect()
    unnamed = unowned.with_columns(pl.col("archive", "file").str.replace_all(word, "${1}withdrawn${2}"))
    writer.replace("ledger", unnamed, [NOBODY])


def _remove_from(writer: Writer, table: Table, result: Withdrawal) -> None:
    own, others = 0, 0
    groups: list[list[str] | None] = [None]
    if table.partitioned and "participant" in table:
        own = writer.manifest.rows_by_owner(table.name).get(result.participant, 0)
        writer.clear(table.name, [result.participant])
        names_others = set(naming_columns(table)) - {"participant", "device"}
        groups = [[owner] for owner in writer.manifest.rows_by_owner(table.name) if names_others]
    # In these, an identifier is the row's owner's own, even if the withdrawn person once held it too.
    judged = table if table.name not in ("hardware", "roster") else Table(table.name, "", table.columns[:1])
    for group in groups:
        for derived in (False, True):
            rows = writer.stored(table.name, group, derived).collect()
            left = sort_out(writer.manifest, judged, rows, ["participant", "time", "device"])
            left = left.filter(~pl.col("_withdrawn"))
            theirs = rows.filter(participant=result.participant).height if "participant" in table else 0
            item = table.item or table.names[0]
            if removed := rows.height - left.height + left[item].null_count() - rows[item].null_count():
                writer.replace(table.name, left, group, derived)
                own, others = own + theirs, others + removed - theirs
    for counts, count in ((result.own_rows, own), (result.others_rows, others)):
        if count:
            counts[table.name] = count


def _rebuild_derived(writer: Writer) -> None:
    for name in STEPS:
        if name in writer.manifest.derived and is_stale(writer.manifest, name):
            writer.derive(name)


def _codes(writer: Writer) -> set[str]:
    """Everyone whom the study names, if only in the roster or as the other end of a tie."""
    found = (
        writer.stored(table.name).select(pl.col(column.name).unique().drop_nulls()).collect().to_series()
        for table in map(writer.schema, writer.tables)
        for column in table.columns
        if column.privacy is Privacy.PARTICIPANT
    )
    return set[str]().union(*found)
