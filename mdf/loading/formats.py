"""Loading the files of any format but ContextKit's, each as a source of its own."""

import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

from mdf.loading.erasure import FURTHER_COLUMNS
from mdf.loading.intake import Intake
from mdf.loading.ledger import KEPT
from mdf.loading.register import digest_of
from mdf.loading.retraction import retract
from mdf.privacy.withdrawn import WITHDRAWN, matches
from mdf.readers import NAMING_PARTS, READ_OTHERWISE_NOW, READERS, RELATIVE_TIMES
from mdf.readers.batch import Batch, Origin, Reader, ReadOptions, Skipped
from mdf.readers.tabular import Conventions
from mdf.study.provenance import new_id
from mdf.study.sources import Source


def load_files(
    loader: Intake,
    format: str,
    paths: list[Path],
    columns: Mapping[str, str],
    only: Collection[str] | None = None,
) -> None:
    """Load what a format's reader finds in `paths`; or, with `only`, just the sources with those ids."""
    read: Reader = pkgutil.resolve_name(READERS[format])
    conventions = Conventions(loader.writer.manifest.timezone, options=("--column",))
    digest, roots, begun = cache(digest_of), {path.resolve() for path in paths}, dict[str, Source]()

    @cache
    def source_of(origin: Origin) -> Source | None:
        name, given = "/".join(filter(None, [origin.archive, origin.file])), origin.path or Path()
        path = given.resolve() if given.is_file() else None  # a pipe can be read only once
        member = name.partition(f"{given.name}/")[2]
        known_as = given.absolute().parts[-NAMING_PARTS.get(format, 1) :], member, sorted(columns.items())
        if only is not None and getattr(loader.register.known_at(path, known_as), "id", None) not in only:
            return None
        content = digest(path) if path else new_id(loader.register.next_order())
        source = loader.register.meet_file(format, name, path, content, known_as, may_grow=True)
        root = next((folder for folder in (path.parents if path else ()) if folder in roots), path)
        source.options |= {"root": str(root or ""), "columns": dict(columns)}
        if source.id not in begun:
            retract(loader, [source] if source.reread_because else [])
            loader.begin_reading(begun.setdefault(source.id, source))
        return source

    withdrawn_lines = pl.Series(dtype=pl.Int64)
    for result in read(paths, ReadOptions(conventions, columns)):
        if isinstance(result, Skipped):
            loader.skip([result] if only is None else [])
        elif batch := _with_sources(result, [source_of(origin) for origin in result.origins]):
            if batch.table.name in FURTHER_COLUMNS.values() and not batch.counted:
                batch = _without(batch, withdrawn_lines)
            elif format == "mdf":
                withdrawn_lines = _lines_naming_withdrawn(loader, batch)
            loader.load(batch)
    earlier_names = _names_read_by_format_1(loader) if format in READ_OTHERWISE_NOW else set()
    for source in begun.values():
        source.was_read_by_format_1 = source.archive.rpartition("/")[2] in earlier_names
        note_use_of_zone(source, conventions)
        # A reader that gives its people a zone does so only if the study has none.
        source.needs_zone |= format in RELATIVE_TIMES or "timezones" in source.tables


def note_use_of_zone(source: Source, conventions: Conventions) -> None:
    """Note which of a source's times the study's zone placed, as far as its reading showed."""
    source.local_columns = sorted(conventions.wall_clock_columns - conventions.instant_columns)
    source.needs_zone = bool(conventions.wall_clock_columns & conventions.instant_columns)


def _names_read_by_format_1(loader: Intake) -> set[str]:
    is_untraced = pl.col("source").is_null() & pl.col("device").is_null() & (pl.col("outcome") == KEPT)
    names = loader.writer.stored("ledger").filter(is_untraced).select(pl.coalesce("file", "archive")).unique()
    return {name.rpartition("/")[2] for name in names.collect().to_series()}


def _with_sources(batch: Batch, sources: list[Source | None]) -> Batch | None:
    """The part of a batch that has a source, with that source's id on each origin."""
    wanted = [index for index, source in enumerate(sources) if source]
    if not wanted:
        return None
    rows = batch.rows
    if len(wanted) < len(sources):
        origin = pl.col("_origin")
        rows = rows.filter(origin.is_in(wanted)).with_columns(origin.replace(wanted, range(len(wanted))))
    origins = [replace(origin, source=s.id) for origin, s in zip(batch.origins, sources, strict=True) if s]
    return replace(batch, rows=rows, origins=origins)


def _lines_naming_withdrawn(loader: Intake, batch: Batch) -> pl.Series:
    if not loader.writer.manifest.withdrawn:
        return pl.Series(dtype=pl.Int64)
    rows = loader.pseudonyms.apply(batch.table, batch.rows)
    names_them = pl.any_horizontal(False, *matches(loader.writer.manifest, batch.table, rows).values())
    return rows.filter(names_them)["_line"].cast(pl.Int64)


def _without(batch: Batch, lines: pl.Series) -> Batch:
    """A file's further columns go the way of the lines that they belong to."""
    reason = pl.when(pl.col("_line").cast(pl.Int64).is_in(lines.implode())).then(pl.lit(WITHDRAWN))
    return replace(batch, rows=batch.rows.with_columns(pl.coalesce("_reason", reason)))
