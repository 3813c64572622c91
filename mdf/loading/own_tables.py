"""A study's own tables, such as surveys and outcomes: declared by one import, extended by the next."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.loading.intake import Intake
from mdf.loading.own_columns import KEY_SYNONYMS, KEYS, by_column, find, key_columns, other_columns
from mdf.loading.table_rules import CONTACT_DETAIL
from mdf.readers.cells import Cells, Source, read_cells
from mdf.readers.inference import inferred_kind
from mdf.readers.matching import listed
from mdf.readers.tabular import DECIMAL_MARKS, Conventions, Sheet, type_cells
from mdf.readers.values import blanked
from mdf.schema import Column, Privacy, Table
from mdf.schema.columns import PARTICIPANT

TYPES = ("string", "int", "float", "bool", "time")
IDENTIFIER_TYPES = ("phone", "address", "account")
_NO_ANSWER = r"^(NA|#N/A|<NA>|NaN|nan|null|NULL|\\N)$"  # what programs write; a person may answer None or N/A
HOW_TO_CLASS = f"Give each --privacy COLUMN=CLASS, with one of {', '.join(Privacy)}"


def read_own(
    loader: Intake,
    name: str,
    source: Source,
    *,
    mapping: Mapping[str, str],
    ignore: Collection[str],
    privacy: Mapping[str, str],
    types: Mapping[str, str],
    conventions: Conventions,
) -> tuple[Table, Sheet]:
    """Read a file for one of the study's own tables, and declare the table or what is new in it.

    A column's description is its name in the first file, by which later files are matched too.
    """
    old = loader.writer.schema(name) if name in loader.writer.manifest.declared else None
    known = {column.name: column for column in old.columns} if old else {}
    expected = [
        *KEYS,
        *KEY_SYNONYMS["participant"],
        *KEY_SYNONYMS["time"],
        *mapping.values(),
        *privacy,
        *known,
    ]
    cells = read_cells(source, [*expected, *(column.description for column in known.values())])
    ignored = {cells.header[index] for text in ignore if "*" not in text for index in find(cells, text)}
    keys = key_columns(cells, mapping, ignored, privacy, old)
    places = other_columns(cells, mapping, ignored, keys, known)
    classes, kinds = (by_column(cells, places, keys, given) for given in (privacy, types))
    left_out = by_column(cells, places, keys, {text: "" for text in ignore if "*" in text})

    columns = {key: replace(KEYS[key], description="+".join(names)) for key, names in keys.items()}
    columns = {"participant": PARTICIPANT} | columns | known
    unclassed = []
    for ours, index in places.items():
        if ours in classes or ours in known:
            columns[ours] = _column(
                loader,
                name,
                cells,
                index,
                ours,
                known.get(ours),
                classes.get(ours),
                kinds.get(ours),
                conventions,
            )
        elif ours not in left_out:
            unclassed.append(cells.header[index])
    if unclassed and not old:
        raise MdfError(
            f"{cells.name} has columns with no privacy class: {listed(unclassed)}. "
            f"{HOW_TO_CLASS}, or leave it out with --ignore COLUMN. A * stands for any text."
        )
    if unclassed:
        loader.notes.append(
            f"Not stored, as they have no privacy class: {listed(unclassed)}. {HOW_TO_CLASS}."
        )
    table = replace(old or Table(name, "Imported by the researcher", ()), columns=tuple(columns.values()))
    if not old and "time" not in table:
        loader.notes.append(f"{name!r} has no `time`, so its rows hold for a participant as a whole.")

    renamed = {index: ours for ours, index in places.items() if ours in columns}
    sheet = type_cells(
        replace(cells, header=[renamed.get(index, theirs) for index, theirs in enumerate(cells.header)]),
        [
            _as_read(column)
            for column in table.columns
            if column.name in keys or column.name in places or column.required
        ],
        mapping={key: "+".join(names) for key, names in keys.items()},
        conventions=conventions,
        synonyms={},
        ignore=ignored - set(renamed.values()),
    )
    _refuse_contact_details(table, sheet)
    answers = (c.name for c in table.columns if _is_answer(c) and c.name in sheet.rows.columns)
    rows = sheet.rows.with_columns(blanked(sheet.rows[answer], _NO_ANSWER) for answer in answers)
    return table, replace(sheet, rows=rows, unused=[])


def redeclare(loader: Intake, table: Table, rows: pl.DataFrame) -> None:
    """Store the declaration. Stored rows that `rows` repeat with further columns give way to them."""
    writer = loader.writer
    old = writer.schema(table.name) if table.name in writer.manifest.declared else None
    if old is None or old == table:
        return writer.declare(table)
    stored = table.conform(writer.stored(table.name).collect())
    if len(table.columns) > len(old.columns):
        new = table.conform(loader.pseudonyms.apply(table, rows.filter(pl.col("_reason").is_null())))
        shared = [name for name in old.names if name != "participant" or name in rows.columns]
        stored = stored.join(new, on=shared, how="anti", nulls_equal=True)
    writer.declare(table)
    return writer.replace(table.name, stored)


def _is_answer(column: Column) -> bool:
    return column.kind == "string" and column.privacy not in (Privacy.IDENTIFIER, Privacy.PARTICIPANT)


def _as_read(column: Column) -> Column:
    """Answers are read as names are, word for word; the participant may come from elsewhere."""
    return (
        replace(column, required=False, privacy=Privacy.PARTICIPANT)
        if _is_answer(column) or column.name == "participant"
        else column
    )


def _column(
    loader: Intake,
    table: str,
    cells: Cells,
    index: int,
    name: str,
    old: Column | None,
    chosen: str | None,
    kind: Any,
    conventions: Conventions,
) -> Column:
    if chosen is not None and chosen not in set(Privacy):
        raise unknown("privacy class", chosen, map(str, Privacy))
    column = old or Column(name, "string", Privacy.PRIVATE, cells.header[index])
    column = replace(column, privacy=Privacy(chosen or column.privacy))
    hidden, is_time = column.privacy is Privacy.IDENTIFIER, column.privacy is Privacy.TIME
    allowed = ("string", *IDENTIFIER_TYPES) if hidden else ("time",) if is_time else TYPES
    if kind is not None and kind not in allowed:
        raise unknown(f"type of {column.privacy} column", kind, allowed)
    is_stored = bool(old) and loader.writer.stored(table).select(pl.col(name).count()).collect().item() > 0
    if hidden or column.privacy is Privacy.PARTICIPANT:
        column = replace(
            column, kind="string", identifier=kind if kind in IDENTIFIER_TYPES else column.identifier
        )
    elif kind or is_time:
        column = replace(column, kind=kind or "time")
    elif column.kind == "int" or (not is_stored and column.kind == "string"):
        mark = DECIMAL_MARKS.get(conventions.decimal or "")
        seen = inferred_kind(
            cells.columns[index].filter(cells.places["_reason"].is_null()), mark, cells.separator
        )
        if seen == "float" or (seen and column.kind == "string"):
            column = replace(column, kind=seen)
    if old and is_stored:
        same_kind = column.kind == old.kind or (old.kind, column.kind) == ("int", "float")
        if (
            not same_kind
            or hidden != (old.privacy is Privacy.IDENTIFIER)
            or column.identifier != old.identifier
        ):
            raise MdfError(
                f"The study holds {name!r} of {table!r} as {old.kind}, of class {old.privacy}, and cannot "
                "convert it. Drop the option, or import into a table of another name."
            )
    return column


def _refuse_contact_details(table: Table, sheet: Sheet) -> None:
    """A pattern such as *=measure easily takes in e-mail addresses, which a release would hold."""
    for column in (c for c in table.columns if c.name in sheet.rows.columns and c.kind == "string"):
        if column.name != "participant" and column.privacy not in (Privacy.IDENTIFIER, Privacy.PRIVATE):
            exposed = sheet.rows.filter(pl.col(column.name).str.contains(CONTACT_DETAIL))
            if exposed.height:
                raise MdfError(
                    f"{sheet.name}, line {exposed['_line'][0]}: {column.name!r} holds a phone number or an "
                    f"address. Give --privacy {column.name}=identifier, or leave it out with --ignore."
                )
