"""Log lines as frames: the `minute` of writing, the `line`, the `rows` that it holds and its `fate`."""

import numpy as np
import polars as pl

from mdf.simulator.java import join

# What a reader should do with a line.
FATE = pl.Enum(["kept", "duplicate", "before_enrolment"])

Logs = dict[str, pl.DataFrame]


def log(minutes: np.ndarray, times: np.ndarray, *fields: np.ndarray | pl.Series | str) -> pl.DataFrame:
    """Lines of one row each."""
    return pl.DataFrame({"minute": minutes, "line": join("\t", times, *fields)}).with_columns(
        rows=pl.lit(1, pl.Int64), fate=pl.lit("kept", FATE)
    )


def scan(minutes: np.ndarray, times: np.ndarray, *sightings: tuple[np.ndarray, pl.Series]) -> pl.DataFrame:
    """Lines that list items. Each sighting gives the minutes of some lines and an item for each."""
    items = pl.concat(pl.DataFrame({"minute": minute, "item": item}) for minute, item in sightings)
    listed = items.group_by("minute").agg("item", rows=pl.len().cast(pl.Int64))
    lines = pl.DataFrame({"minute": minutes}).join(listed, on="minute", how="left", maintain_order="left")
    text = lines["item"].list.join("\t").fill_null("")
    return log(minutes, times, text).with_columns(rows=lines["rows"].fill_null(1))
