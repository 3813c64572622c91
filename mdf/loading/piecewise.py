"""Loading a file of any size as if it were one batch."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from mdf.loading import ledger
from mdf.loading.intake import Intake
from mdf.loading.spool import Spool
from mdf.readers.batch import Batch, Origin
from mdf.schema import Table
from mdf.study.provenance import PROVENANCE


def load_pieces(
    loader: Intake, table: Table, pieces: Iterable[Batch], check: Callable[[pl.DataFrame], None] | None = None
) -> None:
    """Store the batches of one file, which have a row per line and two further columns.

    `_may_repeat` marks rows that are distinct from their equals, and `_held` those that the study already
    has. `check` sees the rows just before they are stored, with all those of a file of the study at once.
    """
    spool = Spool(loader.writer, table)
    lines: list[pl.LazyFrame] = []
    origins: list[Origin] = []
    total = nulled = 0
    for batch in pieces:
        rows = loader.trace(batch, loader.admit(batch)).with_row_index("_row", total)
        lines.append(spool.keep(rows.select("_row", "_origin", "_line", "_lines", "_reason", "_nulled")))
        values = (pl.col(c.name).cast(c.dtype) for c in table.columns if c.name in rows.columns)
        record = pl.when("_may_repeat").then(0).otherwise("_line").alias("_record")
        sound = rows.filter(pl.col("_reason").is_null(), ~pl.col("_held"))
        spool.add(sound.select(*values, "_row", record, *(pl.col(n).cast(t) for n, t in PROVENANCE.items())))
        origins, total, nulled = batch.origins, total + rows.height, nulled + batch.nulled

    gained = np.zeros(total, bool)
    for rows in spool.groups():
        if check:
            check(rows)
        gained[rows["_row"].to_numpy()] = loader.writer.append(table.name, rows, rows["_record"]).to_numpy()

    def runs(piece: pl.DataFrame) -> pl.DataFrame:
        return ledger.runs(piece.with_columns(_gained=pl.Series(gained[piece["_row"].to_numpy()])))

    joined = ledger.runs(pl.concat(runs(piece.collect()) for piece in lines).sort("_line"))
    loader.books.add(ledger.entries(table, origins, joined, loader.owners(origins), nulled))
