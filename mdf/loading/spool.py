"""Putting a file's rows in the order of the study's files, in bounded memory."""

import io
from collections import Counter
from collections.abc import Iterator

import polars as pl

from mdf._utils.batching import up_to
from mdf.schema import Table
from mdf.study.parts import Place, places_of
from mdf.study.writer import Writer

CELLS = 12_000_000  # in memory at once
BLOCK_CELLS = 100_000  # the least that is read back from disk


class Spool:
    """Holds rows in memory or, once there are many, among the writer's staged files.

    It takes pseudonymised rows only. Any order of lines then costs one write of each of the study's files.
    """

    def __init__(self, writer: Writer, table: Table) -> None:
        self._writer, self._table = writer, table
        self._most_rows = max(CELLS // (len(table.columns) + 2), 1)
        self._room = self._most_rows  # for frames that `keep` leaves in memory
        self._waiting: list[pl.DataFrame] = []
        self._sorted: list[tuple[pl.LazyFrame, dict[Place, int]]] = []

    def keep(self, rows: pl.DataFrame) -> pl.LazyFrame:
        """Put any frame by for later."""
        self._room -= rows.height
        return rows.lazy() if self._room >= 0 else self._on_disk(rows)

    def add(self, rows: pl.DataFrame) -> None:
        if self._waiting and sum(frame.height for frame in (*self._waiting, rows)) > self._most_rows:
            self._sort_waiting(is_last=False)
        self._waiting.append(rows)

    def groups(self) -> Iterator[pl.DataFrame]:
        """What was added, with all the rows of a file of the study in one group, in the order given."""
        if self._waiting:
            self._sort_waiting(is_last=True)
        sizes: Counter[Place] = Counter()
        for _, counts in self._sorted:
            sizes.update(counts)
        for owner, parts in self._writer.manifest.parts.get(self._table.name, {}).items():
            sizes.update({(owner, name): part.rows for name, part in parts.items() if (owner, name) in sizes})
        done = [0] * len(self._sorted)
        for places in up_to(self._most_rows, sorted(sizes), sizes.__getitem__):
            slices = []
            for index, (rows, counts) in enumerate(self._sorted):
                if length := sum(counts.get(place, 0) for place in places):
                    slices.append(rows.slice(done[index], length).collect())
                    done[index] += length
            yield pl.concat(slices, rechunk=True)

    def _sort_waiting(self, is_last: bool) -> None:
        rows, self._waiting = pl.concat(self._waiting, rechunk=True), []
        places, members = places_of(self._table, rows)
        counts = dict(zip(places, members.list.len(), strict=True))
        if len(places) > 1:
            rows = rows[members.explode()]
        self._sorted.append((rows.lazy() if is_last and not self._sorted else self._on_disk(rows), counts))

    def _on_disk(self, rows: pl.DataFrame) -> pl.LazyFrame:
        content, block = io.BytesIO(), max(BLOCK_CELLS // rows.width, 2000)
        rows.write_parquet(content, compression="lz4", statistics=False, row_group_size=block)
        path = self._writer.scratch_file()
        path.write_bytes(content.getbuffer())  # polars would report a full disk as an error of its own
        return pl.scan_parquet(path, glob=False)
