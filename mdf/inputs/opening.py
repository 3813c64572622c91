"""Opening the `data` argument of a public function, whichever of its forms it has."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, TypeAlias, TypeGuard

import polars as pl

from mdf._utils.arguments import WrongTypeError
from mdf._utils.errors import MdfError
from mdf.inputs.checking import checked
from mdf.inputs.frames import (
    Frame,
    check_columns,
    check_is_frame,
    column_for,
    id_type_of,
    is_frame,
    renamed,
    zone_of,
)
from mdf.inputs.tables import MOMENTS, FrameInput, Input, StudyInput, table_named
from mdf.schema import TABLES
from mdf.study.clock import zone_named
from mdf.study.study import Study, StudyLike

StudyOrFrames: TypeAlias = "StudyLike | Frame | Mapping[str, Any]"
# As `Columns`. Where frames differ, a table's name may have a mapping of its own.
ColumnsByTable: TypeAlias = Mapping[str, str | Mapping[str, str]] | None


def is_study(data: Any) -> TypeGuard[StudyLike]:
    """Whether `data` is a study, or a path that should be one's."""
    return isinstance(data, Study | str | PathLike)


def open_input(
    data: StudyOrFrames,
    *,
    table: str | None = None,
    columns: ColumnsByTable = None,
    timezone: str | None = None,
    logging: Mapping[str, str] | None = None,
    moments: Any = None,
) -> Input:
    """Open the `data` argument of a public function. Frames are checked as imported files are.

    `data` is a study or its folder, or frames by table name, or one frame if the caller says which `table`
    it is. A table may also be a list of dicts, a dict of lists or a file. `logging` has styles by table,
    which replace those declared or inferred. `moments` is the call's frame or file of `participant` and
    `time`, if it has one: `columns` applies to it too, and results take the type of its ids.
    """
    if timezone is not None and not isinstance(timezone, str):
        raise WrongTypeError("The argument timezone takes a name, as in timezone='Europe/Rome'.")
    given = {} if is_study(data) else _by_table(data, table)
    if not (moments is None or isinstance(moments, str | PathLike)):
        check_is_frame(moments, "moments")
    given, moments = _in_polars(given, moments, columns)
    if is_study(data):
        opened: Input = StudyInput(data, timezone, logging)
        _ = (
            opened.clock
        )  # this may write inferred zones to the study, which several threads must not do at once
    else:
        opened = _open_frames(given, timezone, logging, moments)
    opened.moments = moments
    if isinstance(moments, pl.DataFrame) and column_for("participant", moments.columns):
        opened.id_type = id_type_of([moments])
    return opened


def _by_table(data: Any, table: str | None) -> dict[str, Any]:
    """Each table's frame or file."""
    if table and is_frame(data):
        return {table: data}
    if not isinstance(data, Mapping):
        raise WrongTypeError(
            f"The argument data takes a study, {'a frame, ' if table else ''}or frames by table, as in "
            f"{{{table or 'battery'!r}: frame}}, not this {type(data).__name__}."
        )
    frames = {}
    for name, rows in data.items():
        table_named(name)
        if isinstance(rows, Mapping | list | tuple):
            rows = pl.DataFrame(rows, infer_schema_length=None, strict=False)
        if not isinstance(rows, str | PathLike):
            check_is_frame(rows, f"data[{name!r}]")
        frames[name] = rows
    return frames


def _in_polars(given: dict[str, Any], moments: Any, columns: Any) -> tuple[dict[str, Any], Any]:
    """The tables and the moments in polars and under mdf's column names. Files stay as they are."""
    own = {}
    if isinstance(columns, Mapping):
        own = {table: mapping for table, mapping in columns.items() if isinstance(mapping, Mapping)}
        columns = {ours: theirs for ours, theirs in columns.items() if ours not in own}
    frames = {table: rows for table, rows in given.items() if is_frame(rows)}
    for table, mapping in own.items():
        if table not in frames:
            raise MdfError(f"The argument columns names the table {table!r}, which has no frame. Drop that.")
        check_columns(mapping, TABLES[table].names, [frames[table]])
    if columns is not None:
        names = {*MOMENTS.names, *(name for table in frames for name in TABLES[table].names)}
        check_columns(columns, names, [*frames.values(), *([moments] if is_frame(moments) else [])])
    for table, rows in frames.items():
        frames[table] = renamed(rows, TABLES[table].names, {**(columns or {}), **own.get(table, {})})
    return given | frames, renamed(moments, MOMENTS.names, columns) if is_frame(moments) else moments


def _open_frames(
    given: dict[str, Any], timezone: str | None, logging: Mapping[str, str] | None, moments: Any
) -> FrameInput:
    in_memory = [rows for rows in given.values() if isinstance(rows, pl.DataFrame)]
    frames, distinct = {}, []
    for table, rows in given.items():
        if isinstance(rows, pl.DataFrame) and rows.is_empty():
            frames[table] = TABLES[table].empty()
        else:
            frames[table], found = checked(TABLES[table], rows, timezone)
            distinct += [(table, values) for values in found]
    if timezone:
        zone: str | None = zone_named(timezone)
    elif "timezones" in frames:
        zone = None
    else:
        zone = zone_of([*in_memory, moments] if isinstance(moments, pl.DataFrame) else in_memory)
    opened = FrameInput(frames, zone, logging)
    opened.id_type = id_type_of(in_memory)
    for table, values in distinct:
        opened.note_distinct(table, values)
    return opened
