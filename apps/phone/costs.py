"""What an app is assumed to take, in memory and in time to launch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from mdf import MdfError


@dataclass(frozen=True)
class Cost:
    memory_mb: float = 100.0
    cold_ms: float = 1000.0  # to launch from storage
    warm_ms: float = 200.0  # to launch from memory

    def __post_init__(self) -> None:
        if not (0 < self.memory_mb < math.inf and 0 <= self.warm_ms <= self.cold_ms < math.inf):
            raise MdfError(
                f"An app cannot take {self}. Its memory must be over 0, and a warm launch from 0 ms to as "
                "long as a cold one."
            )

    def __str__(self) -> str:
        return f"{self.memory_mb:g} MB, {self.cold_ms:g} ms cold and {self.warm_ms:g} ms warm"


@dataclass(frozen=True)
class Costs:
    default: Cost
    by_app: Mapping[str, Cost]
    unread: tuple[str, ...] = ()  # the other columns of their file

    def of(self, app: str) -> Cost:
        return self.by_app.get(app, self.default)


def read_costs(path: Path, default: Cost) -> Costs:
    """A table of `app` and any of `Cost`'s fields. What it leaves out is the `default`'s."""
    from mdf.readers.tabular import read_table
    from mdf.schema import TABLES

    declared = {column.name: column for column in TABLES["app_events"].columns}
    names = [field.name for field in fields(Cost)]
    numbers = [replace(declared["duration"], name=name, unit="", valid=None, unknown=()) for name in names]
    sheet = read_table(path, [declared["app"], *numbers], strict=True)
    given = [name for name in names if name in sheet.rows.columns]
    if not given or sheet.rows.is_empty():
        raise MdfError(f"{path} has no costs. Write a line per app, under: app,{','.join(names)}.")
    by_app: dict[str, Cost] = {}
    for row in sheet.rows.iter_rows(named=True):
        try:
            cost = replace(default, **{name: row[name] for name in given if row[name] is not None})
            if by_app.setdefault(row["app"], cost) != cost:
                raise MdfError(f"{row['app']} has other costs on an earlier line. Keep one.")
        except MdfError as error:
            raise MdfError(f"{path}, line {row['_line']}: {error}") from None
    return Costs(default, by_app, tuple(sheet.unused))
