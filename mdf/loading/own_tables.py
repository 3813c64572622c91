"""A study's own tables, such as surveys and outcomes: declared by one import, extended by the next."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.loading.intake import Intake
from mdf.loading.own_columns import KEY_SYNONYMS, KEYS, by_column, find, key_columns, other_columns
from mdf.loading.table_rules import CONTACT_DETAIL
from mdf.readers.batch import Batch, Origin
from mdf.readers.cells import Cells, Pieces, Source, read_in_pieces
from mdf.readers.inference import TypeInference
from mdf.readers.interpreter import DECIMAL_MARKS
from mdf.readers.matching import listed
from mdf.readers.tabular import Conventions, Sheet, type_pieces
from mdf.readers.values import blanked
from mdf.schema import Column, Privacy, Table
from mdf.schema.columns import PARTICIPANT

TYPES = ("string", "int", "float", "bool", "time")
IDENTIFIER_TYPES = ("phone", "address", "account")
_NO_ANSWER = r"^(NA|#N/A|<NA>|NaN|nan|null|NULL|\\N)$"  # what programs write; a person may answer None or N/A
_NAMING = (Privacy.IDENTIFIER, Privacy.PARTICIPANT)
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
) -> tuple[Table, Iterator[Sheet]]:
    """Read a file for one of the study's own tables, and work out its declaration.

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
    pieces = read_in_pieces(source, [*expected, *(column.description for column in known.values())])
    cells = next(pieces())
    ignored = {cells.header[index] for text in ignore if "*" not in text for index in find(cells, text)}
    keys = key_columns(cells, mapping, ignored, privacy, old)
    places = other_columns(cells, mapping, ignored, keys, known)
    classes, kinds = (by_column(cells, places, keys, given) for given in (privacy, types))
    left_out = by_column(cells, places, keys, {text: "" for text in ignore if "*" in text})

    columns = {key: replace(KEYS[key], description="+".join(names)) for key, names in keys.items()}
    columns = {"participant": PARTICIPANT} | columns | known
    chosen = {ours: index for ours, index in places.items() if ours in classes or ours in known}
    open_kinds = {}
    for ours, index in chosen.items():
        before = known.get(ours) or Column(ours, "string", Privacy.PRIVATE, cells.header[index])
        is_stored = ours in known and loader.writer.stored(name).select(pl.col(ours).count()).collect().item()
        column = columns[ours] = _column(before, classes.get(ours), kinds.get(ours))
        if is_stored:
            _refuse_conversion(name, before, column)
        is_typed = ours in kinds or column.privacy in _NAMING
        if not is_typed and (column.kind == "int" or (column.kind == "string" and not is_stored)):
            open_kinds[ours] = index
    unclassed = [cells.header[i] for ours, i in places.items() if ours not in chosen and ours not in left_out]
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
    header = [renamed.get(index, theirs) for index, theirs in enumerate(cells.header)]

    def read(pieces: Pieces, columns: Iterable[Column]) -> Iterator[Sheet]:
        return type_pieces(
            lambda: (replace(piece, header=header) for piece in pieces()),
            [_as_read(c) for c in columns if c.name in keys or c.name in places or c.required],
            {key: "+".join(names) for key, names in keys.items()},
            conventions,
            synonyms={},
            ignore=ignored - set(renamed.values()),
        )

    # Whether a line is set aside depends on whose it is and when, so that is read before the answers are.
    deciding = [c for c in table.columns if c.name in keys or c.required or c.privacy in _NAMING]
    answers = {index for ours, index in chosen.items() if columns[ours] not in deciding}
    set_aside = _lines_set_aside(loader, table, read(pieces, deciding))
    sound = partial(_without_answers, pieces, set_aside, answers)
    table = _with_inferred_kinds(table, sound(), open_kinds, conventions, loader.notes)
    return table, (_with_answers(table, sheet, set_aside) for sheet in read(sound, table.columns))


def _lines_set_aside(loader: Intake, table: Table, sheets: Iterator[Sheet]) -> pl.DataFrame:
    """Each `_line` that the study will not take, and its `_reason`."""
    refused = []
    for sheet in sheets:
        rows = sheet.rows
        if not {"participant", "device"} & set(rows.columns):  # the file is one person's
            rows = rows.with_columns(participant=pl.lit("-"))
        rows = loader.admit(Batch(table, rows, [Origin(sheet.name)]))
        refused.append(rows.select("_line", "_reason").drop_nulls())
    return pl.concat(refused)


def _without_answers(pieces: Pieces, set_aside: pl.DataFrame, answers: Collection[int]) -> Iterator[Cells]:
    """The file with the `answers` columns emptied in the lines `set_aside`, which so decide nothing."""
    for cells in pieces():
        rows = cells.places["_line"].is_in(set_aside["_line"].implode())
        if rows.any():
            emptied = (
                c.clear(len(c)).zip_with(rows, c) if i in answers else c for i, c in enumerate(cells.columns)
            )
            cells = replace(cells, columns=list(emptied))
        yield cells


def _with_inferred_kinds(
    table: Table, pieces: Iterator[Cells], places: dict[str, int], conventions: Conventions, notes: list[str]
) -> Table:
    """`table` with the types that the columns at these `places` show. Stored integers can only widen."""
    mark = DECIMAL_MARKS.get(conventions.decimal or "")
    seen: dict[str, TypeInference] = {}
    for cells in pieces if places else ():
        for name, index in places.items():
            seen.setdefault(name, TypeInference(mark, cells.separator)).add(cells.columns[index])
    has_points = any(found.has_points for found in seen.values())
    seen = {name: replace(found, is_among_points=has_points) for name, found in seen.items()}
    if lists := [name for name, found in seen.items() if found.is_doubtful and found.has_choices]:
        notes.append(
            f"Kept as text, since the likes of 1,3 may be lists of choices: {listed(lists)}. "
            "If they are numbers with a decimal comma, give --decimal comma at a table's first import."
        )
    if numbers := [name for name, found in seen.items() if found.is_doubtful and not found.has_choices]:
        notes.append(
            f"Read as numbers with a decimal comma, so that 1,3 is 1.3: {listed(numbers)}. "
            "If they are lists of choices, give --type COLUMN=string at a table's first import."
        )

    def typed(column: Column) -> Column:
        found = seen.get(column.name)
        if found and found.kind and (column.kind == "string" or found.kind == "float" or found.has_choices):
            return replace(column, kind=found.kind)
        return column

    return replace(table, columns=tuple(map(typed, table.columns)))


def _with_answers(table: Table, sheet: Sheet, set_aside: pl.DataFrame) -> Sheet:
    _refuse_contact_details(table, sheet)
    answers = (c.name for c in table.columns if _is_answer(c) and c.name in sheet.rows.columns)
    rows = sheet.rows.with_columns(blanked(sheet.rows[answer], _NO_ANSWER) for answer in answers)
    reason = pl.col("_line").replace_strict(*set_aside, default=pl.col("_reason"), return_dtype=pl.String)
    return replace(sheet, rows=rows.with_columns(_reason=reason), unused=[])


def _is_answer(column: Column) -> bool:
    return column.kind == "string" and column.privacy not in _NAMING


def _as_read(column: Column) -> Column:
    """Answers are read as names are, word for word; the participant may come from elsewhere."""
    return (
        replace(column, required=False, privacy=Privacy.PARTICIPANT)
        if _is_answer(column) or column.name == "participant"
        else column
    )


def _column(column: Column, chosen: str | None, kind: Any) -> Column:
    """`column` with the `chosen` class and the given `kind`, if any."""
    if chosen is not None and chosen not in set(Privacy):
        raise unknown("privacy class", chosen, map(str, Privacy))
    column = replace(column, privacy=Privacy(chosen or column.privacy))
    hidden, is_time = column.privacy is Privacy.IDENTIFIER, column.privacy is Privacy.TIME
    allowed = ("string", *IDENTIFIER_TYPES) if hidden else ("time",) if is_time else TYPES
    if kind is not None and kind not in allowed:
        raise unknown(f"type of {column.privacy} column", kind, allowed)
    if hidden or column.privacy is Privacy.PARTICIPANT:
        column = replace(
            column, kind="string", identifier=kind if kind in IDENTIFIER_TYPES else column.identifier
        )
    elif kind or is_time:
        column = replace(column, kind=kind or "time")
    return column


def _refuse_conversion(table: str, old: Column, new: Column) -> None:
    same_kind = new.kind == old.kind or (old.kind == "int" and new.kind in ("float", "string"))
    same_hiding = (new.privacy is Privacy.IDENTIFIER) == (old.privacy is Privacy.IDENTIFIER)
    if not (same_kind and same_hiding and new.identifier == old.identifier):
        raise MdfError(
            f"The study holds {old.name!r} of {table!r} as {old.kind}, of class {old.privacy}, and cannot "
            "convert it. Drop the option, or import into a table of another name."
        )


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
