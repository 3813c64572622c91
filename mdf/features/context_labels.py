"""The label of a moment."""

import polars as pl


def with_label(moments: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """`moments`, sorted, with the `label` whose interval holds each, or null.

    Where intervals overlap, a reported label beats an inferred one, and then the later start wins.
    """
    edges = (
        pl.concat(labels.select("participant", time=name) for name in ("start", "end"))
        .drop_nulls()
        .unique()
        .sort("participant", "time")
        .with_row_index("edge")
    )
    for name in ("start", "end"):
        numbered = edges.rename({"time": name, "edge": f"{name}_edge"})
        labels = labels.join(numbered, on=["participant", name])
    winners = (
        labels.sort(~pl.col("inferred").fill_null(False), "start", "label")
        .select("label", edge=pl.int_ranges("start_edge", "end_edge", dtype=pl.UInt32))
        .explode("edge")
        .unique("edge", keep="last")
    )
    changes = edges.join(winners, on="edge", how="left", maintain_order="left").drop("edge")
    return moments.sort("participant", "time").join_asof(
        changes, on="time", by="participant", check_sortedness=False
    )
