"""`mdf import`: one table from a user's file or frame."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.files import PathLike
from mdf.loading import table_rules
from mdf.loading.intake import intake
from mdf.loading.ledger import Summary
from mdf.loading.own_tables import HOW_TO_CLASS, read_own, redeclare
from mdf.loading.reimports import mark_exported
from mdf.readers.batch import Batch, Origin
from mdf.readers.cells import Source
from mdf.readers.matching import listed
from mdf.readers.tabular import SYNONYMS, Conventions, Sheet, read_table
from mdf.schema import TABLES, Table
from mdf.study.study import Study, StudyLike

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
            declared = TABLES[table]
            sheet = read_table(
                source,
                [table_rules.as_read(declared, column) for column in declared.columns],
                mapping=columns,
                conventions=conventions,
                synonyms={**SYNONYMS, **table_rules.SYNONYMS.get(table, {})},
                ignore=ignore,
                headless=("app", "category") if table == "app_categories" else (),
            )
        else:
            declared, sheet = read_own(
                loader,
                table,
                source,
                mapping=columns or {},
                ignore=ignore,
                privacy=privacy or {},
                types=types or {},
                conventions=conventions,
            )
        _require_values(declared, sheet)
        owned = _with_owner(declared, sheet, participant)
        sheet = replace(sheet, rows=mark_exported(loader.writer, declared, owned))
        rows = table_rules.apply_rules(declared, sheet, loader)
        if table not in TABLES:
            redeclare(loader, declared, rows)

        loader.notes += _lookalikes(rows, loader.writer)
        if sheet.unused:
            loader.notes.append(f"Columns not used, and not stored: {listed(sheet.unused)}.")
        if sheet.nulled:
            counts = ", ".join(f"{name} ({count:,})" for name, count in sheet.nulled.items())
            loader.notes.append(f"Unreadable values, made null: {counts}.")
        repeats = table in REPEATING or not (table in TABLES or declared.time_column)
        may_repeat, nulled = sheet.at_clock_change | repeats, sum(sheet.nulled.values())
        for keep_repeats in (False, True):
            if (part := rows.filter(may_repeat == keep_repeats)).height:
                loader.load(Batch(declared, part, [Origin(sheet.name)], keep_repeats, nulled=nulled))
                nulled = 0
        return loader.finish(repeatable=True)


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
    if sheet.rows.is_empty():
        raise MdfError(f"{sheet.name} has a header and no lines of data. Export it again from its source.")


def _with_owner(table: Table, sheet: Sheet, participant: str | None) -> pl.DataFrame:
    """Rows that say whose they are, by a code or else by a `device` that the roster resolves."""
    rows, has_codes = sheet.rows, "participant" in sheet.rows.columns
    if participant is not None:
        if has_codes or not participant.strip():
            raise MdfError(f"--participant takes a code, for a file that has none. Drop it for {sheet.name}.")
        return rows.with_columns(participant=pl.lit(participant.strip()))
    if has_codes or "participant" not in table:
        return rows
    if "device" not in rows.columns:
        others = f" Its other columns are: {listed(sheet.unused)}." if sheet.unused else ""
        raise MdfError(
            f"{sheet.name} has no column for participant.{others} "
            "Give --column participant=THEIRS or, if it is one person's, --participant CODE."
        )
    return table_rules.refusing(rows, pl.col("device").is_null(), "no device")


def _lookalikes(rows: pl.DataFrame, study: Study) -> list[str]:
    """A note on codes that may be one person's: a spreadsheet turns 007 into 7, and p1 into P1."""
    if "participant" not in rows.columns:
        return []
    new = rows.filter(pl.col("_reason").is_null())["participant"].unique().drop_nulls().to_list()
    alike: dict[str, list[str]] = {}
    for code in sorted({*new, *study.participants}):
        alike.setdefault(code.casefold().lstrip("0"), []).append(code)
    pairs = [codes for codes in alike.values() if len(codes) > 1 and set(codes) & set(new)]
    return [f"Kept as different participants: {listed(codes)}." for codes in pairs[:5]]
