"""`mdf release`: a copy of a study that is built to be published."""

import itertools
import json
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import filter as matching
from pathlib import Path
from typing import Any

import polars as pl

from mdf.batching import up_to
from mdf.errors import MdfError, unknown
from mdf.files import PathLike, write_durably
from mdf.names import counted
from mdf.progress import progress
from mdf.publishing.dates import dated_columns
from mdf.publishing.disguise import Disguise
from mdf.publishing.documents import write_documents
from mdf.publishing.policy import Policy, read_policy
from mdf.publishing.splits import write_splits
from mdf.schema import TABLES, Column, Privacy, Table
from mdf.study.journal import LOCK
from mdf.study.steps import STEPS
from mdf.study.study import Study, StudyLike, open_study
from mdf.study.writer import Writer, writing

BATCH_VALUES = 20_000_000
BATCH_ROWS = 500_000  # narrow tables hold text, which takes far more room than a number


@dataclass(frozen=True)
class Release:
    """Where the release is, and its `mapping`: the secret file that leads back to the working study."""

    path: Path
    mapping: Path
    participants: int
    tables: list[str]
    left_out: list[str]
    rare_apps: int
    loosened: dict[str, Any]

    def __str__(self) -> str:
        loosened = ", ".join(f"{name} = {json.dumps(value)}" for name, value in self.loosened.items())
        people = f"{self.participants:,} participants in " if self.participants else ""
        lines = [
            f"Released {people}{counted(len(self.tables), 'table')} to {self.path}.",
            f"Left out: {', '.join(self.left_out)}." if self.left_out else "",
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
    """
    source, rules, target = open_study(study), read_policy(policy), Path(out).resolve()
    secret = _mapping_path(source, target, mapping)
    _check(source, rules, target)
    if "location" in source.tables and "places" not in source.manifest.derived:
        from mdf.places.build import find_places

        find_places(source)
    with ExitStack() as stack:
        # Under the lock, so that a background ingest brings no person or rare app in halfway.
        with suppress(PermissionError):
            source = stack.enter_context(writing(source))
        return _build(source, rules, target, secret)


def _build(source: Study, rules: Policy, target: Path, secret: Path) -> Release:
    for step in STEPS.values():
        source.table(step.outputs[0])  # rebuilds it if stale
    tables = {name: rules.columns(source.schema(name)) for name in source.tables if name != "app_categories"}
    left_out = [name for name, columns in tables.items() if not columns]
    tables = {name: list(map(_as_released, columns)) for name, columns in tables.items() if columns}
    for name in tables if rules.shift_times else ():
        dated = dated_columns(source, source.schema(name))
        tables[name] = [column for column in tables[name] if column not in dated]
        left_out += [f"{name}.{column.name} (true dates)" for column in dated]
    if not tables.keys() - {"participants"}:
        raise MdfError(f"{source.path} holds nothing that this policy releases. See docs/release.md.")
    disguise = Disguise(source, rules, tables)

    scratch = target.with_name(f".{target.name}-{secrets.token_hex(4)}")
    try:
        with writing(scratch, create=True) as writer:
            _write_tables(source, writer, disguise, tables)
            is_wall_clock = rules.shift_times and disguise.has_zone
            writer.manifest.timezone = "UTC" if is_wall_clock else source.manifest.timezone
            columns = {
                name: [column.name for column in tables.get(name, writer.schema(name).columns)]
                for name in writer.tables
            }
            writer.manifest.release = {"policy": asdict(rules), "columns": columns}
        (scratch / LOCK).unlink()
        write_splits(Study(scratch))
        write_documents(Study(scratch), rules, target.name)
        secret.parent.mkdir(parents=True, exist_ok=True)
        undo = {name: getattr(disguise, name) for name in ("participants", "shift_weeks", "labels", "groups")}
        write_durably(
            secret, json.dumps({"format_version": 1, "release": str(target)} | undo, indent=1).encode(), 0o600
        )
        scratch.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    source.manifest.releases[str(target)] = sorted(disguise.participants)
    return Release(
        target,
        secret,
        len(disguise.participants),
        sorted(columns),
        left_out,
        len(disguise.rare_apps),
        rules.changes,
    )


def _as_released(column: Column) -> Column:
    """Apps that are given by number become text, so that a category can stand in for the rare ones."""
    is_app = (
        column.privacy is Privacy.APP
        and column.kind in ("int", "float")
        and not column.name.startswith("category")
    )
    return replace(column, kind="string") if is_app else column


def _check(source: Study, policy: Policy, target: Path) -> None:
    if source.manifest.release:
        raise MdfError(f"{source.path} is itself a release. Release from the working study.")
    if target.is_file() or any(target.glob("*")) or target.is_relative_to(source.path.resolve()):
        raise MdfError(f"{target} is not empty, or lies in the study. Name a new folder for the release.")
    tables = [source.schema(name) for name in {*TABLES, *source.manifest.declared}]
    for name in policy.drop_tables:
        source.schema(name)
    loosenable = [
        f"{t.name}.{c.name}"
        for t in tables
        for c in t.columns
        if c.privacy in (Privacy.LOCATION, Privacy.PRIVATE)
    ]
    for pattern in policy.keep_columns:
        if not matching(loosenable, pattern):
            raise unknown("column for keep_columns", pattern, loosenable)


def _mapping_path(source: Study, target: Path, asked: PathLike | None) -> Path:
    numbered = (
        f"{source.path}.{target.name}{f'-{n}' if n > 1 else ''}.mapping.json" for n in itertools.count(1)
    )
    path = Path(asked or next(name for name in numbered if not Path(name).exists())).absolute()
    if path.exists() or any(
        path.resolve().is_relative_to(folder.resolve()) for folder in (target, source.path)
    ):
        raise MdfError(
            f"{path} exists, or lies in the release or the study. Name a new file for the mapping."
        )
    return path


def _write_tables(source: Study, writer: Writer, disguise: Disguise, tables: dict[str, list[Column]]) -> None:
    def copy(name: str) -> None:
        table, names = source.schema(name), [column.name for column in tables[name]]
        types = pl.Schema({column.name: column.dtype for column in tables[name]})
        withheld = [column for column in table.names if column not in names]
        for group in _groups(source, table, disguise):
            for derived in (False, True):
                rows = source.stored(name, group, derived).select(names).cast(types).collect()
                if rows.height:
                    released = disguise.apply(table, rows)
                    owners = group and [disguise.participants[code] for code in group]
                    writer.replace(
                        name, released, owners, derived, withheld=withheld if name in TABLES else ()
                    )
        advance(source.manifest.rows(name))

    for name in tables.keys() - TABLES.keys():
        own = source.schema(name)
        writer.declare(
            Table(name, own.description, tuple(tables[name]), own.period, partitioned=own.partitioned)
        )
    with (
        progress("Releasing", sum(map(source.manifest.rows, tables))) as advance,
        ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool,
    ):
        list(pool.map(copy, sorted(tables, key=lambda name: -len(tables[name]))))
    writer.replace("app_categories", disguise.app_categories)


def _groups(source: Study, table: Table, disguise: Disguise) -> list[list[str]] | list[None]:
    if not (table.partitioned and "participant" in table):
        return [None]
    rows = source.manifest.rows_by_owner(table.name)
    # In the order of the new ids, so that the files' own times do not give the old order away.
    owners = sorted(rows, key=disguise.participants.__getitem__)
    return list(up_to(min(BATCH_VALUES // len(table.columns), BATCH_ROWS), owners, rows.__getitem__))
