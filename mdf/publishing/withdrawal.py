"""`mdf withdraw`: taking a participant out of a study, for good."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.loading.ledger import totals
from mdf.loading.outsiders import as_outsiders
from mdf.loading.ownership import UNNAMED
from mdf.privacy.erasure import BOOKS, erase
from mdf.privacy.key import key_path, read_key
from mdf.privacy.pseudonyms import Pseudonyms
from mdf.privacy.withdrawn import digest, is_kept_out, keep_out, without_their_files
from mdf.publishing.sightings import erase_paired_sightings
from mdf.schema import Privacy
from mdf.schema.online import OUTSIDER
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
    participant = str(participant)  # several formats number their people
    result = Withdrawal(participant)
    try:
        with writing(study) as writer:
            is_repeat = is_kept_out(writer.manifest, participant)
            if not is_repeat and participant not in writer.participants:
                _require_named(writer, participant)
            _remove(writer, result)
            if confirm and (result.others_rows or not is_repeat) and not confirm(result):
                raise _DeclinedError
            _rebuild_derived(writer)
    except _DeclinedError:
        return result
    result.done = True
    return result


def _remove(writer: Writer, result: Withdrawal) -> None:
    manifest, participant = writer.manifest, result.participant
    _keep_out_identifiers(writer, participant)
    _remove_from_books(writer, result)
    _remove_rows(writer, result)
    for kind, paths in ((manifest.models, result.models), (manifest.releases, result.releases)):
        paths += [path for path, people in kind.items() if participant in people]
        kind.update({path: [code for code in kind[path] if code != participant] for path in paths})


def _keep_out_identifiers(writer: Writer, participant: str) -> None:
    keep_out(writer.manifest, participant)
    if participant.startswith(UNNAMED):  # a later roster may give this install a code
        keep_out(writer.manifest, participant.removeprefix(UNNAMED))
    tables = (writer.schema("hardware"), writer.schema("roster"))
    held = claims(
        writer, sorted({c.name for t in tables for c in t.columns if c.privacy is Privacy.IDENTIFIER})
    )
    shared = set(held.filter(pl.col("other") != participant)["identifier"])
    spans = pl.concat([held.filter(other=participant).drop("other"), _tenures(writer, participant)])
    theirs = spans.with_columns(pl.col("first", "last").dt.epoch("ms"))
    for identifier, first, last in theirs.rows():
        if identifier not in shared:
            keep_out(writer.manifest, identifier)
        elif first is not None or last is not None:
            keep_out(writer.manifest, identifier, first, last)
    for table, column in (("ledger", "device"), ("posts", "post")):
        own = writer.stored(table, [participant]).select(pl.col(column).unique().drop_nulls()).collect()
        for identifier in set(own.to_series()) - shared:
            keep_out(writer.manifest, identifier)


def _tenures(writer: Writer, participant: str) -> pl.DataFrame:
    """A phone that changed hands was theirs for all its roster dates, not just between its hardware logs."""
    columns = [c.name for c in writer.schema("hardware").columns if c.privacy is Privacy.IDENTIFIER]
    logged = writer.stored("hardware", [participant]).select(columns).unique()
    # An open end says nothing of who had the phone later, unless the roster lists that install's next owner.
    is_certain = (pl.col("participant").n_unique().over("device") > 1) | (pl.col("start") < pl.col("end"))
    roster = writer.stored("roster").filter(is_certain).filter(participant=participant)
    dates = roster.select("device", first="start", last="end")
    return (
        logged.unpivot(index="device", value_name="identifier")
        .drop_nulls("identifier")
        .join(dates, on="device")
        .select("identifier", "first", "last")
        .collect()
    )


def _remove_from_books(writer: Writer, result: Withdrawal) -> None:
    manifest, uploads = writer.manifest, writer.stored("uploads").collect()
    devices = uploads["device"].unique()
    gone = [device for device in devices if is_kept_out(manifest, device)]
    touched = [device for device in devices if digest(manifest, device) in manifest.withdrawn]
    result.uploads = sorted(set(uploads.filter(pl.col("device").is_in(touched))["path"]))
    writer.replace("uploads", uploads.filter(~pl.col("device").is_in(gone)))

    unowned = writer.stored("ledger", [NOBODY]).collect()
    own_tables = [table for table, owners in manifest.parts.items() if result.participant in owners]
    sources = unowned.filter(pl.col("device").is_null(), pl.col("table").is_in(own_tables), outcome="kept")
    result.imported = sorted(set(sources["archive"]))
    writer.replace("ledger", without_their_files(manifest, unowned), [NOBODY])

    entries = writer.stored("ledger", [result.participant]).collect()
    is_shared = pl.col("device").is_in(sorted(set(touched) - set(gone)))  # a phone that changed hands
    writer.clear("ledger", [result.participant])
    writer.extend("ledger", entries.filter(is_shared).with_columns(participant=None))
    for outcome, lines in totals(entries.filter(~is_shared)).items():
        manifest.lines[outcome] = manifest.lines.get(outcome, 0) - lines


def _remove_rows(writer: Writer, result: Withdrawal) -> None:
    participant = result.participant
    pseudonyms = None
    with suppress(MdfError):  # the key is a help, where it is at hand
        pseudonyms = Pseudonyms(read_key(key_path(writer.path), writer))
        # Someone who has no data of their own is stored as an outsider in others' online ties.
        keep_out(
            writer.manifest, as_outsiders(pl.Series([participant]), pseudonyms).item().removeprefix(OUTSIDER)
        )
    paired = erase_paired_sightings(writer, participant, pseudonyms)
    tables = [writer.schema(name) for name in writer.tables if name not in BOOKS]
    for table in (table for table in tables if "participant" in table):
        if count := writer.stored(table.name, [participant]).select(pl.len()).collect().item():
            result.own_rows[table.name] = count
            if table.partitioned:
                writer.clear(table.name, [participant])
            else:
                others = writer.stored(table.name).filter(pl.col("participant").ne_missing(participant))
                writer.replace(table.name, others.collect())
    result.others_rows = dict(Counter(erase(writer)) + Counter(bluetooth_scans=paired))


def _rebuild_derived(writer: Writer) -> None:
    for name in STEPS:
        if name in writer.manifest.derived and is_stale(writer.manifest, name):
            writer.derive(name)


def _require_named(writer: Writer, participant: str) -> None:
    """Someone with no rows can withdraw too, if the study names them in the roster or as the end of a tie."""
    found = (
        writer.stored(table.name).select(pl.col(column.name).unique().drop_nulls()).collect().to_series()
        for table in map(writer.schema, writer.tables)
        for column in table.columns
        if column.privacy is Privacy.PARTICIPANT
    )
    if participant not in (known := set[str]().union(*found)):
        raise unknown("participant", participant, known)
