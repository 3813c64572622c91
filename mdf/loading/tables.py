"""Loading one table from a user's file or frame."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.loading import table_rules
from mdf.loading.conflicts import refuse_conflicts
from mdf.loading.dropping import by_table
from mdf.loading.durations import check_durations
from mdf.loading.formats import note_use_of_zone
from mdf.loading.intake import Intake
from mdf.loading.own_tables import HOW_TO_CLASS, read_own
from mdf.loading.piecewise import load_pieces
from mdf.loading.register import digest_of
from mdf.loading.reimports import mark_exported
from mdf.loading.retraction import retract
from mdf.readers.batch import Batch, Origin
from mdf.readers.cells import Pieces, read_cells, read_in_pieces
from mdf.readers.cells import Source as FileOrFrame
from mdf.readers.matching import listed
from mdf.readers.tabular import SYNONYMS, Conventions, Sheet, expected_names, type_pieces
from mdf.schema import TABLES, Table
from mdf.study.editing import pieces_of, rows_by_source
from mdf.study.provenance import new_id
from mdf.study.sources import IMPORT, Source
from mdf.study.study import Study
from mdf.study.writer import Writer

OPTIONS = ("--column", "--ignore", "--date-order", "--decimal")
CORRECTABLE = ("participant", "timezone", "date_order", "decimal")
# Here equal lines of one file are distinct things: two uses in one second, two cells of unknown id.
REPEATING = ("app_events", "app_samples", "app_usage", "calendar", "cells", "multimedia")


@dataclass(frozen=True)
class Reading:
    """How a file is read: the arguments of `mdf.import_table` that a correction needs to read it again."""

    table: str
    columns: Mapping[str, str] = field(default_factory=dict)
    ignore: Collection[str] = ()
    participant: str | None = None
    timezone: str | None = None
    date_order: str | None = None
    decimal: str | None = None


def load_table(
    loader: Intake,
    given: FileOrFrame,
    reading: Reading,
    privacy: Mapping[str, str],
    types: Mapping[str, str],
    on_conflict: str | None,
) -> Source:
    """Load a file or frame as a source of the study, and return that source."""
    _check_name(loader.writer, reading.table, declares=bool(privacy or types))
    conventions = _conventions(loader, reading)
    table, sheets = _sheets(loader, given, reading, privacy, types, conventions)
    first = next(sheets)
    columns = [name for name in table.names if name in first.rows.columns]
    path = Path(given).resolve() if isinstance(given, str | PathLike) and Path(given).is_file() else None
    known_as = (
        first.name,
        columns,
        sorted(asdict(replace(reading, ignore=(), columns={})).items()),
        sorted(reading.columns.items()),
    )
    source = loader.register.meet_file(IMPORT, first.name, path, _digest(loader, given, path), known_as)
    source.options |= asdict(reading)
    source.columns = columns
    _set_precedence(loader, source, "replace" if table.name == "app_categories" else on_conflict)
    may_conflict = not (on_conflict or table.name == "app_categories")
    _load(loader, source, table, chain([first], sheets), conventions, may_conflict)
    if on_conflict != "add":
        _drop_other_readings(loader, source, may_replace=on_conflict == "replace")
    return source


def reload_table(loader: Intake, source: Source) -> None:
    """Read an imported file afresh, as it was read before."""
    reading = Reading(**{name: value for name, value in source.options.items() if name != "known_as"})
    conventions, notes = _conventions(loader, reading), len(loader.notes)
    retract(loader, [source])
    table, sheets = _sheets(loader, Path(source.path or ""), reading, {}, {}, conventions)
    later = [name for name in table.names if name not in source.columns]  # declared by a later import
    as_before = (replace(sheet, rows=sheet.rows.drop(later, strict=False)) for sheet in sheets)
    _load(loader, source, table, as_before, conventions, may_conflict=False)
    del loader.notes[notes:]  # the user has seen these


def redeclare(writer: Writer, table: Table) -> None:
    """Store the declaration of one of the study's own tables, and convert the stored rows to it."""
    old = writer.schema(table.name) if table.name in writer.manifest.declared else table
    if old.polars_schema != table.polars_schema:
        for name, owners, stored in pieces_of(writer, table.name):
            rows = stored.collect()
            writer.declare(table)
            writer.replace(name, rows, owners)
            writer.declare(old)
    writer.declare(table)


def _conventions(loader: Intake, reading: Reading) -> Conventions:
    zone = reading.timezone or loader.writer.manifest.timezone
    return Conventions(zone, reading.date_order, reading.decimal, OPTIONS)


def _sheets(
    loader: Intake,
    given: FileOrFrame,
    reading: Reading,
    privacy: Mapping[str, str],
    types: Mapping[str, str],
    conventions: Conventions,
) -> tuple[Table, Iterator[Sheet]]:
    if table := TABLES.get(reading.table):
        return table, _read(table, given, reading.columns, reading.ignore, conventions)
    table, sheets = read_own(
        loader,
        reading.table,
        given,
        mapping=reading.columns,
        ignore=reading.ignore,
        privacy=privacy,
        types=types,
        conventions=conventions,
    )
    redeclare(loader.writer, table)
    return table, sheets


def _digest(loader: Intake, given: FileOrFrame, path: Path | None) -> str:
    if path:
        return digest_of(path)
    if isinstance(given, str | PathLike):  # a pipe, which can be read only once
        return new_id(loader.register.next_order())
    pieces = (
        (cells.header, pl.DataFrame(cells.columns).hash_rows()) for cells in read_in_pieces(given, ())()
    )
    return new_id(
        *((header, hashlib.sha256(hashes.to_numpy().tobytes()).hexdigest()) for header, hashes in pieces)
    )


def _set_precedence(loader: Intake, source: Source, on_conflict: str | None) -> None:
    """An import that says what to do with earlier rows comes after them, also if it was made before."""
    if on_conflict:
        table = source.options["table"]
        if any(other.order > source.order and table in other.tables for other in loader.register.others):
            source.order = loader.register.next_order()
        source.replaces = on_conflict == "replace"
        loader.review_again(table)


def _drop_other_readings(loader: Intake, source: Source, may_replace: bool) -> None:
    """The same file with a corrected zone, date order or participant would otherwise be stored twice."""
    writer, table = loader.writer, source.options["table"]
    alike = [
        other
        for other in loader.register.others
        if source.path
        and (other.path, other.digest, other.options.get("table")) == (source.path, source.digest, table)
    ]
    for other in alike:
        if not (changed := [name for name in CORRECTABLE if other.options[name] != source.options[name]]):
            continue
        givers = [set(writer.sets.members(number)) for number in rows_by_source(writer, [table])]
        if any(other.number in one and source.number not in one for one in givers):
            if not may_replace:
                raise MdfError(
                    f"{source.name} was imported before with another "
                    f"{' and '.join(changed).replace('_', ' ')}, which gave other rows. Nothing was stored. "
                    "Give --replace to take that import back, or --add to keep both (in Python, "
                    "`on_conflict`)."
                )
            removed = retract(loader, [other])
            loader.register.forget([other])
            loader.note(f"Took back the earlier import of {source.name}: {by_table(removed)}.")


def _load(
    loader: Intake,
    source: Source,
    table: Table,
    sheets: Iterator[Sheet],
    conventions: Conventions,
    may_conflict: bool,
) -> None:
    retract(loader, [source] if source.reread_because else [])
    loader.begin_reading(source)
    check = partial(refuse_conflicts, loader, table, source) if may_conflict else None
    load_pieces(loader, table, _batches(loader, source, table, sheets), check)
    if not source.options["timezone"]:
        note_use_of_zone(source, conventions)


def _read(
    table: Table,
    source: FileOrFrame,
    mapping: Mapping[str, str],
    ignore: Collection[str],
    conventions: Conventions,
) -> Iterator[Sheet]:
    columns = [table_rules.as_read(table, column) for column in table.columns]
    synonyms = {**SYNONYMS, **table_rules.SYNONYMS.get(table.name, {})}
    expected = expected_names(columns, mapping, synonyms)
    if table_rules.needs_whole_file(table):
        headless = ("app", "category") if table.name == "app_categories" else ()
        pieces: Pieces = partial(iter, [read_cells(source, expected, headless=headless)])
    else:
        pieces = read_in_pieces(source, expected)
    return type_pieces(pieces, columns, mapping, conventions, synonyms, ignore)


def _batches(loader: Intake, source: Source, table: Table, sheets: Iterator[Sheet]) -> Iterator[Batch]:
    """The sheets under the table's rules. What they have to say in all is noted at the end."""
    repeats = table.name in REPEATING or not (table.name in TABLES or table.time_column)
    codes: set[str] = set()
    nulled: Counter[str] = Counter()
    lines = 0
    for sheet in sheets:
        _require_values(table, sheet)
        check_durations(table, sheet.rows, sheet.name)
        nulled.update(sheet.nulled)
        lines += sheet.rows.height
        owned = mark_exported(loader.writer, table, _with_owner(table, sheet, source.options["participant"]))
        rows = table_rules.apply_rules(table, replace(sheet, rows=owned), loader) if lines else owned
        if "participant" in rows.columns:
            codes.update(rows["participant"].filter(rows["_reason"].is_null()).unique().drop_nulls())
        rows = rows.with_columns(owned["_held"], _may_repeat=sheet.at_clock_change | repeats)
        yield Batch(table, rows, [Origin(sheet.name, source=source.id)], nulled=sum(sheet.nulled.values()))
    if not lines:
        raise MdfError(f"{sheet.name} has a header and no lines of data. Export it again from its source.")
    loader.notes += _lookalikes(codes, loader.writer)
    if sheet.unused:
        loader.notes.append(f"Columns not used, and not stored: {listed(sheet.unused)}.")
    if nulled:
        counts = ", ".join(f"{name} ({nulled[name]:,})" for name in table.names if nulled[name])
        loader.notes.append(f"Unreadable values, made null: {counts}.")


def _check_name(study: Study, name: str, declares: bool) -> None:
    names = [*(table.name for table in TABLES.values() if not table.internal), *study.manifest.declared]
    if name in TABLES and name not in names:
        remedy = "Give the file to `mdf ingest --roster`." if name == "roster" else "Import another table."
        raise MdfError(f"The table {name!r} is written by mdf alone. {remedy}")
    if name in TABLES and declares:
        raise MdfError(
            f"{name!r} is one of mdf's tables, whose classes and types are fixed. "
            "Drop --privacy and --type, or choose another name."
        )
    if name not in names and not declares:
        raise MdfError(
            f"{unknown('table', name, names)} For a table of your own, class its columns. {HOW_TO_CLASS}."
        )


def _require_values(table: Table, sheet: Sheet) -> None:
    own = [name for name in table.names if name not in ("participant", table.time_column, "device")]
    if own and not set(own) & set(sheet.rows.columns):
        others = f" Its other columns are: {listed(sheet.unused)}." if sheet.unused else ""
        raise MdfError(
            f"{sheet.name} has none of the values of {table.name!r}: {listed(own, 12)}.{others} "
            f"Check the table's name, or give --column {own[0]}=THEIRS."
        )


def _with_owner(table: Table, sheet: Sheet, participant: str | None) -> pl.DataFrame:
    """Rows that say whose they are, by a code or else by a `device` that the roster resolves."""
    rows, has_codes = sheet.rows, "participant" in sheet.rows.columns
    if participant is not None:
        if has_codes or not (code := str(participant).strip()):
            raise MdfError(f"--participant takes a code, for a file that has none. Drop it for {sheet.name}.")
        return rows.with_columns(participant=pl.lit(code))
    if has_codes or "participant" not in table:
        return rows
    if "device" not in rows.columns:
        others = f" Its other columns are: {listed(sheet.unused)}." if sheet.unused else ""
        raise MdfError(
            f"{sheet.name} has no column for participant.{others} "
            "Give --column participant=THEIRS or, if it is one person's, --participant CODE."
        )
    return table_rules.refusing(rows, pl.col("device").is_null(), "no device")


def _lookalikes(new: set[str], study: Study) -> list[str]:
    """A note on codes that may be one person's: a spreadsheet turns 007 into 7, and p1 into P1."""
    alike: dict[str, list[str]] = {}
    for code in sorted({*new, *study.participants}):
        alike.setdefault(code.casefold().lstrip("0"), []).append(code)
    pairs = [codes for codes in alike.values() if len(codes) > 1 and new.intersection(codes)]
    return [f"Kept as different participants: {listed(codes)}." for codes in pairs[:5]]
