"""What every reader hands to the loader."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mdf.readers.interpreter import Conventions
from mdf.schema import Table


@dataclass(frozen=True)
class Origin:
    """A file, as the ledger names it, and the install that wrote it if the rows do not say."""

    archive: str
    file: str | None = None
    install: str | None = None
    path: Path | None = None  # the file on disk, which a correction may have to read again
    source: str | None = None  # its id in the study, which the loader gives it


@dataclass(frozen=True, eq=False)
class Batch:
    """Typed rows for one table, with identifiers still in clear.

    Beside any of the table's columns, `rows` has `_line`, the line number from 1, and may have:
    `_origin`, an index into `origins`; `_lines`, the lines that the record spans; and `_reason`, why the line
    is to be set aside, in words that quote none of it. The rows of one line are adjacent. With no
    `participant` column, the roster says whose the `device` or the origin's install is.
    """

    table: Table  # one that mdf does not know is declared in the study
    rows: pl.DataFrame
    origins: list[Origin]
    keep_repeats: bool = False  # equal lines of one file are distinct samples
    dumps_history: bool = False  # rows from before enrolment are set aside
    nulled: int = 0  # unreadable secondary values that the reader made null
    counted: bool = True  # False if another batch accounts for the same lines in the ledger
    note: str | None = None  # for the summary, which shows it once
    logging: str | None = None  # one of `mdf.study.styles.STYLES`, where the format fixes it


@dataclass(frozen=True)
class Skipped:
    """A whole file or archive that was not read."""

    origin: Origin
    reason: str
    lines: int = 0


@dataclass(frozen=True)
class ReadOptions:
    conventions: Conventions = field(default_factory=Conventions)  # with the zone of times that carry none
    columns: Mapping[str, str] = field(default_factory=dict)  # ours -> theirs

    @property
    def timezone(self) -> str | None:
        return self.conventions.timezone


Reader = Callable[[list[Path], ReadOptions], Iterable[Batch | Skipped]]
