"""ContextKit's log lines, with their values spelt as Java prints them.

A log is a frame with the `minute` of writing, the `line`, the number of `rows` that it holds, and its `fate`.
"""

import io
import re

import numpy as np
import polars as pl

# What a reader should do with a line.
FATE = pl.Enum(["kept", "duplicate", "before_enrolment"])

LinesByFile = dict[str, pl.DataFrame]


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


def spell(values: np.ndarray | pl.Series) -> pl.Series:
    """Text for finite numbers, booleans or strings. A float32 prints as a Java `float`."""
    series = pl.Series(values)
    text = series.cast(pl.String)
    if not series.dtype.is_float():
        return text.fill_null("null")
    size = np.abs(series.to_numpy())
    scientific = np.flatnonzero(((size < 1e-3) & (size > 0)) | (size >= 1e7))
    if len(scientific):
        text.scatter(scientific, _scientific(series.gather(scientific)))
    return text


def _scientific(values: pl.Series) -> pl.Series:
    # Only polars' CSV writer offers the shortest digits in scientific notation.
    buffer = io.BytesIO()
    values.to_frame("header").write_csv(buffer, float_scientific=True)
    text = re.sub(rb"\n(-?\d)e", rb"\n\1.0e", buffer.getvalue())
    return pl.Series(text.decode().upper().split()[1:])


def join(separator: str, *parts: np.ndarray | pl.Series | str) -> pl.Series:
    """Each row's parts, spelled and joined. A plain string is the same in every row."""
    columns = [pl.lit(part if isinstance(part, str) else spell(part)) for part in parts]
    return pl.select(pl.concat_str(columns, separator=separator)).to_series()
