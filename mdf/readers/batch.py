"""What every reader hands to the loader: batches of typed rows, and the files that it skipped."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mdf.schema import Table


@dataclass(frozen=True)
class Origin:
    """The file that some rows came from, as the ledger names it."""

    archive: str
    file: str | None = None
    install: str | None = None  # the one that wrote it, if the rows do not say
    path: Path | None = None  # the file on disk, which a correction may have to read again
    source: str | None = None  # its id in the study, which the loader gives it


@dataclass(frozen=True, eq=False)
class Batch:
    """Typed rows for one table, with identifiers still in clear.

    The rows of one line are adjacent. If they have no `participant`, the roster says whose the `device` or
    the origin's install is.

    Beside any of the table's columns, `rows` has the first of these, and may have the others:
        _line: The line's number, from 1.
        _origin: The index of its file in `origins`.
        _lines: How many lines the record spans.
        _reason: Why the line is to be set aside, in words that quote none of it.
    """

    table: Table  # one that mdf does not know is declared in the study
    rows: pl.DataFrame
    origins: list[Origin]
    keep_repeats: bool = False  # equal lines of one file are distinct samples
    dumps_history: bool = False  # rows from before enrolment are set aside
    nulled: int = 0  # unreadable secondary values that the reader made null
    counted: bool = True  # False if another batch accounts for the same lines in the ledger
    note: str | None = None  # for the summary, which shows it once
    logging: str | None = None  # the logging style, such as `timer`, if the format fixes it


@dataclass(frozen=True)
class Skipped:
    """A file, an archive or some lines that were not read, and the reason for the ledger."""

    origin: Origin
    reason: str
    lines: int = 0
    is_damaged: bool = False  # an intact copy of the upload would be worth reading
    is_unknown: bool = False  # a later configuration may say what the file is
