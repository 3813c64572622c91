"""Values spelled as Java prints them."""

import io
import re

import numpy as np
import polars as pl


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


def macs(rng: np.random.Generator, count: int) -> pl.Series:
    """Random unicast hardware addresses in lower case."""
    octets = rng.integers(0, 256, (count, 6), dtype=np.uint8)
    octets[:, 0] &= 0xFC
    return pl.Series([row.tobytes().hex(":") for row in octets], dtype=pl.String)
