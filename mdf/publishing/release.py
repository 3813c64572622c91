"""`mdf release`: a copy of a study that is built to be published."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from fnmatch import filter as matching
from pathlib import Path
from typing import Any

import polars as pl

from mdf._utils.batching import up_to
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike, is_empty, is_within
from mdf._utils.names import counted
from mdf._utils.platforms import delete
from mdf._utils.progress import progress
from mdf.publishing.contents import Contents, choose_contents, describe_left_out
from mdf.publishing.disguise import Disguise
from mdf.publishing.documents import write_documents
from mdf.publishing.policy import Policy, is_own_text, read_policy
from mdf.publishing.records import mapping_path, recorded, remove_unfinished
from mdf.publishing.shapes import printable
from mdf.publishing.splits import write_splits
from mdf.schema import TABLES, Column, Privacy, Table
from mdf.study.derived.derivation import derivations
from mdf.study.output import check_destination
from mdf.study.storage.journal import LOCK
from mdf.study.study import Study, StudyLike, open_study
from mdf.study.styles import styles_of
from mdf.study.writing.transaction import writing
from mdf.study.writing.writer import Writer

BATCH_VALUES = 20_000_000
BATCH_ROWS = 500_000  # narrow tables hold text, which takes far more room than a number


@dataclass(frozen=True)
class Release:
    """Where the release is, and its `mapping`: the secret file that leads back to the working study.

    `left_out` names tables and columns. `emptied` counts the values made null by column, and `lost_rows` the
    rows left out by table to hide clock changes. `notes` says all this in sentences.
    """

    path: Path
    mapping: Path
    participants: int
    tables: list[str]
    left_out: list[str]
    rare_apps: int
    loosened: dict[str, Any]
    emptied: dict[str, int]
    lost_rows: dict[str, int]
    notes: list[str]

    def __str__(self) -> str:
        loosened = ", ".join(f"{name} = {json.dumps(value)}" for name, value in self.loosened.items())
        people = f"{self.participants:,} participants in " if self.participants else ""
        lines = [
            f"Released {people}{counted(len(self.tables), 'table')} to {self.path}.",
            *self.notes,
            f"Replaced {self.rare_apps:,} rare apps by their category." if self.rare_apps else "",
            f"The policy differs from the default: {loosened}." if loosened else "",
            f"Keep {self.mapping} secret: it leads back to the working study.",
            f"People may still be recognised. Before you publish, run: mdf audit {self.path}",
        ]
        return "\n".join(filter(None, lines))


def release(
    study: StudyLike,
    out: PathLike,
    *,
    policy: Policy | dict[str, Any] | PathLike | None = None,
    mapping: PathLike | None = None,
) -> Release:
    """Build a release in the new folder `out`, from the privacy classes of the study's columns.

    `policy` is a TOML file, or its settings, that loosens the defaults. The `mapping` file goes beside the
    working study unless named. If the study has fixes and no places yet, those are found first.

    `print(mdf.release("study", "public"))` tells what was left out.
    """
    source, rules, target = open_study(study), read_policy(policy), Path(out).resolve()
    _check(source, rules, target)
    if "location" in source.tables and "places" not in source.manifest.derived:
        from mdf.places.build import find_places

        find_places(source)
    with ExitStack() as stack:
        # Under the lock, so that a background ingest brings no person or rare app in halfway.
        with suppress(PermissionError):
            source = stack.enter_context(writing(source))
        stuck = remove_unfinished(source, target.parent)
        made = _build(source, rules, target, mapping_path(source, target, mapping))
    made.notes.extend(f"Delete {folder}, which an interrupted command left." for folder in stuck)
    if not isinstance(source, Writer):
        made.notes.append(
            "The study is read-only. Leave the mapping where it is, so that withdrawals find this."
        )
    return made


def _build(source: Study, rules: Policy, target: Path, secret: Path) -> Release:
    for step in derivations().values():
        source.table(step.outputs[0])  # rebuilds it if stale
    contents = choose_contents(source, rules)
    if not contents.tables.keys() - {"participants"}:
        raise MdfError(f"{source.path} holds nothing that this policy releases. See docs/release.md.")
    disguise = Disguise(source, rules, contents)
    undo = {name: getattr(disguise, name) for name in ("participants", "shift_weeks", "labels", "groups")}

    with recorded(source, target, secret, undo) as scratch:
        with writing(scratch, create=True) as writer:
            _write_tables(source, writer, disguise, contents.tables)
            is_wall_clock = rules.shift_times and disguise.times.has_zone
            writer.set_timezone("UTC" if is_wall_clock else source.timezone)
            writer.manifest.release = _account(writer, rules, contents, disguise)
            writer.release_record["styles"] = _stated_styles(source, writer.tables, disguise)
        delete(scratch / LOCK)
        write_splits(Study(scratch))
        write_documents(Study(scratch), rules, target.name)
    return Release(
        target,
        secret,
        len(disguise.participants),
        writer.tables,
        [name for names in contents.left_out.values() for name in names],
        len(disguise.rare_apps),
        rules.changes,
        dict(sorted(disguise.emptied.items())),
        dict(sorted((+disguise.times.lost).items())),
        [*describe_left_out(contents.left_out), *disguise.notes()],
    )


def _account(release: Study, policy: Policy, contents: Contents, disguise: Disguise) -> dict[str, Any]:
    """What a release says of how it was made. It reads the same whether or not the clocks changed."""
    return {
        "policy": asdict(policy),
        "columns": {
            name: [column.name for column in contents.tables.get(name, release.schema(name).columns)]
            for name in release.tables
        },
        "left_out": {
            why: printable(names, dates=policy.shift_times) for why, names in contents.left_out.items()
        },
        "emptied": dict(sorted(disguise.emptied.items())),
        "clock_changes": disguise.times.method,
    }


def _check(source: Study, policy: Policy, target: Path) -> None:
    if source.manifest.release:
        raise MdfError(f"{source.path} is itself a release. Release from the working study.")
    if target.is_file() or (target.is_dir() and not is_empty(target)) or is_within(target, source.path):
        raise MdfError(f"{target} is not empty, or lies in the study. Name a new folder for the release.")
    check_destination(target, (target.suffix.lower(),))
    tables = [source.schema(name) for name in {*TABLES, *source.own_tables}]
    for name in policy.drop_tables:
        source.schema(name)
    loosenable = [
        f"{t.name}.{c.name}"
        for t in tables
        for c in t.columns
        if c.privacy in (Privacy.LOCATION, Privacy.PRIVATE) or is_own_text(t, c)
    ]
    for pattern in policy.keep_columns:
        if not matching(loosenable, pattern):
            raise unknown("column for keep_columns", pattern, loosenable)


def _stated_styles(source: Study, tables: list[str], disguise: Disguise) -> dict[str, dict[str, str]]:
    """By table, the logging style of each released participant for whom the sources stated just one."""
    styles = {}
    for table in (name for name in tables if name in TABLES and styles_of(TABLES[name])):
        stated = source.declared_styles(table).select("participant", "style").unique()
        certain = stated.filter(pl.col("participant").is_unique()).rows()
        if released := {
            disguise.participants[code]: style for code, style in certain if code in disguise.participants
        }:
            styles[table] = released
    return styles


def _write_tables(source: Study, writer: Writer, disguise: Disguise, tables: dict[str, list[Column]]) -> None:
    def copy(name: str) -> None:
        table, names = source.schema(name), [column.name for column in tables[name]]
        types = pl.Schema({column.name: column.dtype for column in tables[name]})
        withheld = [column for column in table.names if column not in names]
        for group in _groups(source, table, disguise):
            for derived in (False, True):
                rows = source.stored(name, group, derived).select(names).cast(types).collect()
                if rows.height and (released := disguise.apply(table, rows, derived)).height:
                    owners = group and [disguise.participants[code] for code in group]
                    writer.replace(
                        name, released, owners, derived, withheld=withheld if name in TABLES else ()
                    )
        advance(source.row_count(name))

    for name in tables.keys() - TABLES.keys():
        own = source.schema(name)
        writer.declare(
            Table(name, own.description, tuple(tables[name]), own.period, partitioned=own.partitioned)
        )
    with (
        progress("Releasing", sum(map(source.row_count, tables))) as advance,
        ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool,
    ):
        list(pool.map(copy, sorted(tables, key=lambda name: -len(tables[name]))))
    writer.replace("app_categories", disguise.app_categories)
    if disguise.times.method and {"places", "stays"} <= set(writer.tables):
        _recount_places(writer, [column.name for column in tables["places"]])


def _recount_places(writer: Writer, columns: list[str]) -> None:
    """A place's true totals, beside its released stays, would show which stay lost or gained an hour."""
    length = (pl.col("end") - pl.col("start")).dt.total_seconds()
    totals = (
        writer.stored("stays").group_by("participant", "place").agg(stays=pl.len(), duration=length.sum())
    )
    places = writer.stored("places").with_columns(stays=0, duration=0.0).collect()
    recounted = places.update(totals.collect(), on=["participant", "place"])
    writer.replace("places", recounted, derived=True, withheld=set(places.columns) - set(columns))


def _groups(source: Study, table: Table, disguise: Disguise) -> list[list[str]] | list[None]:
    if not (table.partitioned and "participant" in table):
        return [None]
    rows = source.row_counts(table.name)
    # In the order of the new ids, so that the files' own times do not give the old order away.
    owners = sorted(rows, key=disguise.participants.__getitem__)
    return list(up_to(min(BATCH_VALUES // len(table.columns), BATCH_ROWS), owners, rows.__getitem__))
