"""What the pieces of a column have shown so far, so that it is judged as a whole."""

from collections import Counter

import polars as pl


class ColumnError(Exception):
    """A column is ambiguous or wrong, as first seen on `line`. `option` is a second remedy."""

    def __init__(self, line: int, problem: str, option: str = "") -> None:
        super().__init__(problem)
        self.line, self.option = line, option


class Tally:
    """How many cells there are of each kind, and the line of the first."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.first: dict[str, int] = {}
        self.dates: set[str] = set()  # those whose day and month could be either way round

    def __getitem__(self, kind: str) -> int:
        return self._counts[kind]

    def add(self, lines: pl.Series, kinds: dict[str, pl.Series]) -> None:
        for kind, is_such in kinds.items():
            if count := int(is_such.sum()):
                self._counts[kind] += count
                if kind not in self.first:
                    self.first[kind] = lines[is_such.arg_max() or 0]
