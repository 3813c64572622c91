"""`mdf import`: one table from a user's file or frame."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.files import PathLike
from mdf.loading import table_rules
from mdf.loading.intake import Intake, intake
from mdf.loading.ledger import Summary
from mdf.loading.own_tables import HOW_TO_CLASS, read_own
from mdf.loading.piecewise import load_pieces
from mdf.loading.reimports import mark_exported
from mdf.readers.batch import Batch, Origin
from mdf.readers.cells import Pieces, Source, read_cells, read_in_pieces
from mdf.readers.matching import listed
from mdf.readers.tabular import SYNONYMS, Conventions, Sheet, expected_names, type_pieces
from mdf.schema import TABLES, Table
from mdf.study.study import Study, StudyLike
from mdf.study.writer import Writer

OPTIONS = ("--column", "--ignore", "--date-order", "--decimal")
# Here equal lines of one file are distinct things: two uses in one second, two cells of unknown id.
REPEATING = ("app_events", "app_samples", "app_usage", "calendar", "cells", "multimedia")


def import_table(
    table: str,
    source: Source,
    study: StudyLike,
    *,
    columns: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
    privacy: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    participant: str | None = None,
    timezone: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    phone_region: str | None = None,
    key: PathLike | None = None,
) -> Summary:
    """Add the rows of a CSV, TSV or Parquet file, or of a polars or pandas frame, to a table of a study.

    `columns` maps the table's names to the source's, and `ignore` lists source columns to leave out.
    `participant` is the code of the one person whose file has no such column. `timezone` (default: the
    study's) places times that have no offset; `date_order` (dmy, mdy, ymd) and `decimal` (point, comma)
    settle what the source leaves open. Participant codes are kept, and identifiers pseudonymised.

    A `table` that mdf does not know is declared in the study: `privacy` gives each column's class, and
    `types` any type that is not to be inferred. In both, and then in `ignore`, * stands for any text.
    """
    with intake(study, timezone=timezone, phone_region=phone_region, key=key, sets_zone=False) as loader:
        conventions = Conventions(timezone or loader.writer.manifest.timezone, date_order, decimal, OPTIONS)
        ignore = [ignore] if isinstance(ignore, str) else ignore
        _check_name(loader.writer, table, declares=bool(privacy or types))
        if table in TABLES:
            declared, earlier_columns = TABLES[table], list[str]()
            sheets = _read(declared, source, columns or {}, ignore, conventions)
        else:
            declared, sheets = read_own(
                loader,
                table,
                source,
                mapping=columns or {},
                ignore=ignore,
                privacy=privacy or {},
                types=types or {},
                conventions=conventions,
            )
            earlier_columns = _redeclare(loader.writer, declared)
        load_pieces(loader, declared, _batches(loader, declared, sheets, participant), earlier_columns)
        return loader.finish(repeatable=True)


def _redeclare(writer: Writer, table: Table) -> list[str]:
    """Store the declaration, and convert the stored rows. If it gains columns, returns the earlier ones."""
    old = writer.schema(table.name) if table.name in writer.manifest.declared else table
    if old.polars_schema != table.polars_schema:
        for people in writer.batches(table.name):
            writer.declare(old)
            stored = writer.stored(table.name, people).collect()
            writer.declare(table)
            writer.replace(table.name, stored, people)
    writer.declare(table)
    return old.names if len(old.columns) < len(table.columns) else []


def _read(
    table: Table,
    source: Source,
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


def _batches(
    loader: Intake, table: Table, sheets: Iterator[Sheet], participant: str | None
) -> Iterator[Batch]:
    """The sheets under the table's rules. What they have to say in all is noted at the end."""
    repeats = table.name in REPEATING or not (table.name in TABLES or table.time_column)
    codes: set[str] = set()
    nulled: Counter[str] = Counter()
    lines = 0
    for sheet in sheets:
        _require_values(table, sheet)
        nulled.update(sheet.nulled)
        lines += sheet.rows.height
        owned = mark_exported(loader.writer, table, _with_owner(table, sheet, participant))
        rows = table_rules.apply_rules(table, replace(sheet, rows=owned), loader) if lines else owned
        if "participant" in rows.columns:
            codes.update(rows["participant"].filter(rows["_reason"].is_null()).unique().drop_nulls())
        rows = rows.with_columns(owned["_held"], _may_repeat=sheet.at_clock_change | repeats)
        yield Batch(table, rows, [Origin(sheet.name)], nulled=sum(sheet.nulled.values()))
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
