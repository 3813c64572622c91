"""Loading a file of any size as if it were one batch."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from mdf.loading import ledger
from mdf.loading.intake import Intake
from mdf.loading.spool import Spool
from mdf.readers.batch import Batch, Origin
from mdf.schema import Table
from mdf.study.writer import Writer


def load_pieces(
    loader: Intake, table: Table, pieces: Iterable[Batch], earlier_columns: Sequence[str] = ()
) -> None:
    """Store the batches of one file, which have a row per line and two further columns.

    `_may_repeat` marks rows that are distinct from their equals, and `_held` those that the study already
    has. Stored rows that new ones repeat in the `earlier_columns` give way to them.
    """
    spool = Spool(loader.writer, table)
    lines: list[pl.LazyFrame] = []
    origins: list[Origin] = []
    total = nulled = 0
    for batch in pieces:
        rows = loader.admit(batch).with_row_index("_row", total)
        lines.append(spool.keep(rows.select("_row", "_origin", "_line", "_lines", "_reason", "_nulled")))
        values = (pl.col(c.name).cast(c.dtype) for c in table.columns if c.name in rows.columns)
        record = pl.when("_may_repeat").then(0).otherwise("_line").alias("_record")
        spool.add(rows.filter(pl.col("_reason").is_null(), ~pl.col("_held")).select(*values, "_row", record))
        origins, total, nulled = batch.origins, total + rows.height, nulled + batch.nulled

    gained = np.zeros(total, bool)
    for rows in spool.groups():
        if earlier_columns:
            _give_way(loader.writer, table, rows, earlier_columns)
        gained[rows["_row"].to_numpy()] = loader.writer.append(table.name, rows, rows["_record"]).to_numpy()

    def runs(piece: pl.DataFrame) -> pl.DataFrame:
        return ledger.runs(piece.with_columns(_gained=pl.Series(gained[piece["_row"].to_numpy()])))

    joined = ledger.runs(pl.concat(runs(piece.collect()) for piece in lines).sort("_line"))
    loader.account(ledger.entries(table, origins, joined, loader.owners(origins), nulled))


def _give_way(writer: Writer, table: Table, rows: pl.DataFrame, shared: Sequence[str]) -> None:
    people = rows["participant"].unique().to_list()
    stored = writer.stored(table.name, people).collect()
    left = stored.join(table.conform(rows), on=shared, how="anti", nulls_equal=True, maintain_order="left")
    if left.height < stored.height:
        writer.replace(table.name, left, people)
