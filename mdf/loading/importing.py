"""`mdf import`: one table from a user's file or frame."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.files import PathLike
from mdf.loading.intake import intake
from mdf.loading.ledger import Summary
from mdf.readers.batch import Batch, Origin
from mdf.readers.cells import Source
from mdf.readers.matching import listed
from mdf.readers.tabular import Conventions, Sheet, read_table
from mdf.readers.values import MISSING
from mdf.schema import TABLES, Table
from mdf.study.clock import zone_named
from mdf.study.study import Study, StudyLike

OPTIONS = ("--column", "--ignore", "--date-order", "--decimal")
# Here equal lines of one file are distinct things: two uses in one second, two cells of unknown id.
REPEATING = ("app_events", "app_usage", "calendar", "cells", "multimedia")
_CONTACT_DETAIL = r"^\+\d[\d ()./-]{6,}$|^\S+@\S+\.\w+$|^([[:xdigit:]]{2}[:-]){5}[[:xdigit:]]{2}$"


def import_table(
    table: str,
    source: Source,
    study: StudyLike,
    *,
    columns: Mapping[str, str] | None = None,
    ignore: Collection[str] = (),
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
    """
    with intake(study, timezone=timezone, phone_region=phone_region, key=key, sets_zone=False) as loader:
        declared = _importable(loader.writer, table)
        sheet = read_table(
            source,
            [replace(c, required=False) if c.name == "participant" else c for c in declared.columns],
            mapping=columns,
            conventions=Conventions(
                timezone or loader.writer.manifest.timezone, date_order, decimal, OPTIONS
            ),
            ignore=[ignore] if isinstance(ignore, str) else ignore,
        )
        _require_values(declared, sheet)
        rows = _with_owner(declared, sheet, participant)
        if "other" in declared and "other" in rows.columns:
            rows = _with_other(sheet.name, rows, loader.writer)
        if table == "timezones":
            rows = _with_zones(rows)
        if table == "participants":
            rows = _with_one_group(rows, loader.writer)

        loader.notes += _lookalikes(rows, loader.writer)
        if sheet.unused:
            loader.notes.append(f"Columns not used, and not stored: {listed(sheet.unused)}.")
        if sheet.nulled:
            counts = ", ".join(f"{name} ({count:,})" for name, count in sheet.nulled.items())
            loader.notes.append(f"Unreadable values, made null: {counts}.")
        may_repeat, nulled = sheet.at_clock_change | (table in REPEATING), sum(sheet.nulled.values())
        for keep_repeats in (False, True):
            if (part := rows.filter(may_repeat == keep_repeats)).height:
                loader.load(Batch(declared, part, [Origin(sheet.name)], keep_repeats, nulled=nulled))
                nulled = 0
        return loader.finish(repeatable=True)


def _importable(study: Study, name: str) -> Table:
    names = [*(table.name for table in TABLES.values() if not table.internal), *study.manifest.declared]
    if name in TABLES and name not in names:
        remedy = "Give the file to `mdf ingest --roster`." if name == "roster" else "Import another table."
        raise MdfError(f"The table {name!r} is written by mdf alone. {remedy}")
    if name not in names:
        raise unknown("table", name, names)
    return study.schema(name)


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
    return _refusing(rows, pl.col("device").is_null(), "no device")


def _with_other(name: str, rows: pl.DataFrame, study: Study) -> pl.DataFrame:
    """`other` is a study code, and so is stored as given."""
    other = pl.col("other")
    codes = study.participants
    if "participant" in rows.columns:
        codes += rows["participant"].drop_nulls().unique().to_list()
        rows = _refusing(rows, other == pl.col("participant"), "the other party is the participant")
    strangers = rows.filter(~other.is_in(codes))
    if (exposed := strangers.filter(other.str.contains(_CONTACT_DETAIL))).height:
        raise MdfError(
            f"{name}, line {exposed['_line'][0]}: `other` holds a phone number or an address, which would be "
            "stored in clear. It takes study codes. Import numbers as `number`, and addresses as scans."
        )
    blanks = strangers.filter(other.str.contains(MISSING))["other"].unique()
    rows = rows.with_columns(pl.when(~other.is_in(blanks.implode())).then(other))
    if "number" in rows.columns:  # mdf would work `other` out afresh from the number, and so lose the code
        rows = rows.with_columns(pl.when(other.is_null()).then("number"))
    return rows


def _with_zones(rows: pl.DataFrame) -> pl.DataFrame:
    names = {}
    for given in rows["zone"].drop_nulls().unique().head(2000):
        with suppress(MdfError):
            names[given] = zone_named(given)
    rows = rows.with_columns(pl.col("zone").replace_strict(names, default=None, return_dtype=pl.String))
    return _refusing(rows, pl.col("zone").is_null(), "zone is not an IANA name, such as Europe/Rome")


def _with_one_group(rows: pl.DataFrame, study: Study) -> pl.DataFrame:
    rows = _refusing(rows, pl.col("group").is_null(), "no group")
    stated = [study.table("participants").collect(), rows.filter(pl.col("_reason").is_null())]
    first = pl.concat([frame.select("participant", "group") for frame in stated]).drop_nulls()
    first = first.unique("participant", keep="first")
    group = pl.col("participant").replace_strict(first["participant"], first["group"], default=None)
    return _refusing(rows, pl.col("group") != group, "the participant is already in another group")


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


def _refusing(rows: pl.DataFrame, is_bad: pl.Expr, reason: str) -> pl.DataFrame:
    return rows.with_columns(pl.coalesce("_reason", pl.when(is_bad).then(pl.lit(reason))))
