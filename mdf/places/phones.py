"""Following one of a participant's phones, where they had several at once."""

import polars as pl

from mdf._utils.units import DAY_MS
from mdf.places.settings import SHORTEST_GAP

CELLS_IN_DEGREE = 200  # about 500 m each
NOISE_CELLS = 4  # noise alone moves a still phone through as many


def left_behind(fixes: pl.LazyFrame) -> pl.Series:
    """The rows to drop: where phones overlap within a day, all but those of the one that got about most."""
    day, keys = (pl.col("time") // DAY_MS).alias("day"), ["participant", "day"]
    phones = fixes.select("participant", day, "device").unique().collect(engine="streaming")
    shared = phones.filter(pl.len().over(keys) > 1)
    if shared.is_empty():
        return pl.Series(dtype=pl.UInt32)
    cell = pl.struct((pl.col("latitude", "longitude") * CELLS_IN_DEGREE).floor())
    rows = (
        fixes.select("participant", day, "device", "time", cell=cell)
        .with_row_index()
        .join(shared.lazy(), on=keys, how="semi")
        .collect()
    )
    got_about = pl.when(pl.col("cells") > NOISE_CELLS).then("cells").otherwise(0)
    carried = (
        rows.group_by(*keys, "device")
        .agg(cells=pl.n_unique("cell"), fixes=pl.len(), first=pl.min("time"), last=pl.max("time"))
        .with_columns(pl.sum("cells", "fixes").over("participant", "device").name.prefix("all_"))
        .sort(got_about, "all_cells", "all_fixes", "device")
        .unique(keys, keep="last")
        .select(*keys, "first", "last", carried="device")
    )
    overlaps = pl.col("time").is_between(pl.col("first") - SHORTEST_GAP, pl.col("last") + SHORTEST_GAP)
    is_rival = (pl.min("time") <= pl.col("last")) & (pl.max("time") >= pl.col("first"))
    return rows.join(carried, on=keys).filter(
        pl.col("device").ne_missing(pl.col("carried")), overlaps, is_rival.over(*keys, "device")
    )["index"]
