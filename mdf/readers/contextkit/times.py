"""The two ways in which ContextKit writes a time."""

import polars as pl

from mdf.schema import TIME

# Java's Date.toString(), as early builds logged it: Tue Jan 30 15:47:44 GMT+01:00 2018
JAVA_DATE = r"^\w{3} (?P<moment>\w{3} \d\d \d\d:\d\d:\d\d) (?P<zone>\S+) (?P<year>\d{4})"
# Only the abbreviations that mean one thing the world over.
ZONES = {"GMT": 0, "UTC": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "EDT": -4}
ZONES |= {"EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "JST": 9, "KST": 9}
LAST_MS = 2**47  # the year 6429; later ones overflow calendar arithmetic


def log_time(text: pl.Series) -> pl.Series:
    """Instants from epoch milliseconds or Java dates; null where the text is neither."""
    times = text.cast(pl.Int64, strict=False).clip(-LAST_MS, LAST_MS).cast(TIME)
    if not times.has_nulls():
        return times
    rest = times.is_null().arg_true()
    offsets = {name: f"{hours:+03}:00" for name, hours in ZONES.items()}
    offset = pl.col("zone").replace(offsets).str.strip_prefix("GMT")
    dates = pl.concat_str("year", "moment", offset, separator=" ").str.to_datetime(
        "%Y %b %d %H:%M:%S %:z", time_unit="ms", time_zone="UTC", strict=False
    )
    parts = text[rest].str.extract_groups(JAVA_DATE + "$").struct.unnest()
    return times.scatter(rest, parts.select(dates).to_series())


def epoch_ms(number: pl.Expr) -> pl.Expr:
    """A secondary time, where 0 and below stand for none."""
    whole = number.cast(pl.Int64, strict=False)
    return pl.when(whole > 0).then(whole.clip(0, LAST_MS)).cast(TIME).name.keep()
