"""`mdf withdraw`: taking a participant out of a study, for good."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.loading import handover
from mdf.loading.bookkeeping import Bookkeeper
from mdf.loading.erasure import erase
from mdf.loading.outsiders import as_outsiders
from mdf.loading.ownership import Ownership
from mdf.loading.register import Register
from mdf.privacy.key import key_path, read_key
from mdf.privacy.numbers import forget_unclaimed
from mdf.privacy.pseudonyms import Pseudonyms
from mdf.publishing.faulty_files import FaultyFiles
from mdf.publishing.records import releases_holding, remove_unfinished
from mdf.publishing.sightings import erase_paired_sightings
from mdf.publishing.their_sources import forget_sources
from mdf.schema import Privacy
from mdf.schema.online import OUTSIDER
from mdf.study.sources import UNNAMED
from mdf.study.storage.manifest import DROPPED_LINES, UNLISTED, with_held
from mdf.study.study import StudyLike
from mdf.study.writing.editing import data_tables, pieces_of, rows_by_source
from mdf.study.writing.transaction import writing
from mdf.study.writing.writer import Writer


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
    notes: list[str] = field(default_factory=list)
    done: bool = False

    def __str__(self) -> str:
        sections = {
            f"Rows of {self.participant}": [f"{table}: {n:,}" for table, n in self.own_rows.items()],
            "Other people's rows that name them": [
                f"{table}: {n:,}" for table, n in self.others_rows.items()
            ],
            "Raw uploads that still hold their data, for you to delete": self.uploads,
            "Other source files that hold it, perhaps with other people's": self.imported,
            "Models that learnt from it, for you to train again": self.models,
            "Releases that hold it": self.releases,
            "Also": self.notes,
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

    They are kept out of whatever is ingested or imported later. The change is all or nothing, needs no key,
    and works on a study that has damaged files.

    Args:
        study: The study's folder, or an open study.
        participant: Their study code.
        confirm: Is shown what will go, and nothing changes unless it returns True.

    Returns:
        The rows that went, the files elsewhere that still hold their data, and whether it was `done`.

    Example:
        >>> mdf.withdraw("study", "ann").releases
        ['/data/public']
    """
    result = Withdrawal(str(participant))  # several formats number their people
    try:
        with writing(study) as writer:
            result.participant = code = writer.manifest.former_codes.get(
                result.participant, result.participant
            )
            is_repeat, has_files = writer.has_withdrawn(code), code in _owners(writer)
            faulty = FaultyFiles(writer, code)
            if not (is_repeat or has_files):
                _require_named(writer, code)
            _remove(writer, result)
            result.notes += faulty.remove_what_may_name_them()
            if confirm and (result.others_rows or not is_repeat) and not confirm(result):
                raise _DeclinedError
            writer.rebuild_derived(everything=True)
            faulty.list_the_rest()
            models = (Path(path).parent for path in writer.manifest.models)
            stuck = remove_unfinished(writer, Path.cwd(), *models)
            result.notes += [f"Delete {folder}, which a killed command left." for folder in stuck]
    except _DeclinedError:
        return result
    result.done = True
    return result


def _owners(writer: Writer) -> set[str]:
    return {owner for _, owner, _, _ in writer.manifest.files()}


def _remove(writer: Writer, result: Withdrawal) -> None:
    manifest, participant = writer.manifest, result.participant
    register, tables = Register(writer), data_tables(writer)
    with_their_rows = writer.sets.all_in(_their_source_numbers(writer, participant, tables))
    installs = _remember_phones(writer, participant)
    pseudonyms = _keep_out_codes(writer, participant)
    paired = erase_paired_sightings(writer, participant, pseudonyms)
    result.own_rows = _remove_own_rows(writer, participant)
    if "known_homes" in result.own_rows:
        result.notes.append("The file that was given to `mdf places --homes` holds their home.")
    handover.refresh(writer, Ownership(writer.stored("roster").collect(), manifest.has_roster))
    result.others_rows = dict(erase(writer, register) + Counter(bluetooth_scans=paired))
    books = Bookkeeper(writer)
    result.uploads, result.imported = forget_sources(
        writer, register, books, participant, installs, with_their_rows
    )
    register.save()
    forget_unclaimed(writer)
    _name_models_and_releases(writer, result)


def _their_source_numbers(writer: Writer, participant: str, tables: list[str]) -> set[int]:
    numbers: set[int] = set()
    for table in map(writer.schema, tables):
        if columns := [column.name for column in table.columns if column.privacy is Privacy.PARTICIPANT]:
            people = [participant] if columns == ["participant"] else None
            numbers |= rows_by_source(
                writer, [table.name], people, pl.any_horizontal(pl.col(columns) == participant)
            ).keys()
    return numbers


def _keep_out_codes(writer: Writer, participant: str) -> Pseudonyms | None:
    """Keep out their codes and their posts. Returns the study's pseudonyms if the key is at hand."""
    manifest = writer.manifest
    codes = [
        participant,
        *(code for code, present in manifest.former_codes.items() if present == participant),
    ]
    manifest.former_codes = {code: now for code, now in manifest.former_codes.items() if now != participant}
    replaced = [code for code, present in manifest.replaced_codes.items() if present == participant]
    manifest.replaced_codes = {
        code: now for code, now in manifest.replaced_codes.items() if now != participant
    }
    handover.remember_replaced_codes(manifest, participant, replaced)
    posts = (
        writer.stored("posts", [participant]).select(pl.col("post").unique().drop_nulls()).collect()["post"]
    )
    for value in (*codes, *posts):
        writer.keep_out(value)
    with suppress(MdfError):
        pseudonyms = Pseudonyms(read_key(key_path(writer.path), writer))
        # Someone who has no data of their own is stored as an outsider in others' online ties.
        for alias in as_outsiders(pl.Series(codes), pseudonyms):
            writer.keep_out(alias.removeprefix(OUTSIDER))
        return pseudonyms
    return None


def _remember_phones(writer: Writer, participant: str) -> set[str]:
    """Put their installs and identifiers on record, and return the installs."""
    manifest, time = writer.manifest, pl.col("time").dt.epoch("ms")
    listed, dropped = (writer.stored(name, [participant]).collect() for name in ("roster", DROPPED_LINES))
    # An install that was theirs on a dropped line may since have turned out to be somebody else's.
    is_free = ~pl.col("device").is_in(writer.stored("roster").collect()["device"].implode())
    lines = handover.roster_times(pl.concat([listed, dropped.with_columns(pl.when(is_free).then("device"))]))
    installs = set(lines["device"].drop_nulls())
    if participant.startswith(UNNAMED) and not manifest.has_roster:
        installs.add(participant.removeprefix(UNNAMED))
    uses = [pl.DataFrame(schema={"device": pl.String, "first": pl.Int64, "last": pl.Int64})]
    for table in map(writer.schema, data_tables(writer)):
        if table.time_column == "time" and "device" in table and "participant" in table:
            for name, _, rows in pieces_of(writer, table.name, [participant]):
                uses.append(
                    rows.group_by("device").agg(first=time.min(), last=time.max()).collect().drop_nulls()
                )
                installs |= set(uses[-1]["device"]) if name.startswith(UNLISTED) else set()
    used = pl.concat(uses).filter(pl.col("device").is_in(installs))
    used = used.group_by("device").agg(pl.min("first"), pl.max("last"))
    # An install that has logged was theirs for as long as it did, whatever dates the roster gave them.
    handover.remember(manifest, participant, used)
    handover.remember(manifest, participant, lines, are_times_for_installs=False)
    handover.remember(manifest, participant, lines.join(used, on="device", how="anti"))
    unused = {"device": sorted(installs - set(used["device"])), "first": None, "last": None}
    handover.remember(manifest, participant, pl.DataFrame(unused) if unused["device"] else used.clear())
    handover.remember_dates(manifest, participant, lines)
    columns = [name for name in handover.IDENTIFIERS if name in writer.schema("hardware")]
    for _, _, rows in pieces_of(writer, "hardware", [participant]):
        logged = rows.group_by(columns).agg(first=time.min(), last=time.max()).collect()
        # A phone was theirs for all its roster dates, if it has both, and not just between its hardware logs.
        dated = logged.drop("first", "last").join(
            lines.select("device", "first", "last").drop_nulls(), on="device"
        )
        handover.remember(manifest, participant, pl.concat([logged, dated]), are_times_for_installs=False)
    return installs


def _remove_own_rows(writer: Writer, participant: str) -> dict[str, int]:
    removed: Counter[str] = Counter()
    for table in map(writer.schema, [*data_tables(writer), "roster"]):
        for name in with_held(table.name) if "participant" in table else ():
            if table.partitioned:
                removed[table.name] += writer.row_counts(name).get(participant, 0)
                writer.clear(name, [participant])
            elif (rows := writer.traced(name).collect()).height:
                others = rows.filter(pl.col("participant").ne_missing(participant))
                removed[table.name] += rows.height - others.height
                writer.replace(name, others)
    return dict(sorted((+removed).items()))


def _name_models_and_releases(writer: Writer, result: Withdrawal) -> None:
    manifest = writer.manifest
    codes = {result.participant, *manifest.earlier_codes.pop(result.participant, [])}
    result.models = sorted(path for path, people in manifest.models.items() if codes & set(people))
    result.releases = releases_holding(writer, codes)
    # Others keep a code that is theirs now, or under which their rows once were.
    in_use = {*_owners(writer), *writer.stored("roster").select("participant").collect().to_series()}
    manifest.earlier_codes = {
        code: earlier
        for code, earlier in manifest.earlier_codes.items()
        if code in in_use or code not in codes
    }
    heirs = {code for code, earlier in manifest.earlier_codes.items() if result.participant in earlier}
    for code in heirs:
        manifest.earlier_codes[code].remove(result.participant)
    gone = codes - in_use - {code for earlier in manifest.earlier_codes.values() for code in earlier}
    for holders in (manifest.models, manifest.releases):
        for path, people in holders.items():
            holders[path] = sorted({*people, *(heirs if result.participant in people else ())} - gone)


def _require_named(writer: Writer, participant: str) -> None:
    """Someone with no rows can withdraw too, if the study names them in the roster or as the end of a tie."""
    found = (
        writer.stored(table.name).select(pl.col(column.name).unique().drop_nulls()).collect().to_series()
        for table in map(writer.schema, writer.tables)
        for column in table.columns
        if column.privacy is Privacy.PARTICIPANT
    )
    known = set[str]().union(*found, *writer.manifest.releases.values(), *writer.manifest.models.values())
    known |= set(writer.stored(DROPPED_LINES).collect()["participant"])
    if present := writer.manifest.replaced_codes.get(participant):
        raise MdfError(f"The roster now has {present!r} in place of {participant!r}. Withdraw that code.")
    if participant not in known:
        raise unknown("participant", participant, known)
