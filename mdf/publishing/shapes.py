"""What direct identifiers look like."""

import polars as pl

from mdf.privacy.pseudonyms import SHAPE as PSEUDONYM

_PAIR = "[0-9a-f]{2}"
_APART = r"(^|[^\w.])", r"($|[^\w.]|\.($|\D))"  # not part of a longer word or number
_DEGREES = r"-?\d{1,3}[.,]\d{3,}"
_STREETS = "street|st|avenue|ave|road|rd|lane|boulevard|blvd|drive"
SHAPES = {
    "hardware address": rf"{_PAIR}([:-]{_PAIR}){{5}}|\b[0-9a-f]{{4}}(\.[0-9a-f]{{4}}){{2}}\b"
    r"|^\s*([0-9a-f]{12}|[0-9a-f]{16})\s*$",
    "install id": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "e-mail address": r"[\w.+-]+@[\w-]+(\.[\w-]+)+",
    "IP address": rf"{_APART[0]}(\d{{1,3}}\.){{3}}\d{{1,3}}{_APART[1]}",
    "phone number or IMEI": rf"\+\d([ ().-]{{0,2}}\d){{7,14}}|{_APART[0]}(\d{{9,15}}"
    rf"|\(?\d{{2,4}}\)?[ .-]\d{{3,4}}[ .-]?\d{{4}}){_APART[1]}",
    "coordinates": rf"{_DEGREES}°?\s*[ns]?\s*[,;/ \t]\s*{_DEGREES}|\d°\s*\d+['\u2032]"
    r"|^\s*-?\d{1,3}\.\d{4,}\s*$",
    "street address": rf"\b\d{{1,5}} (\w+ ){{1,3}}({_STREETS})\b"
    r"|\b(via|viale|piazza|rue|calle) (\w+,? ){1,3}\d{1,4}\b",
}
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?)"
)
_DAY, _YEAR = r"[0-3]?\d", r"(19|20)\d\d"
_DATE = (
    rf"(^|\D)({_YEAR}[-/._]{_DAY}[-/._]{_DAY}|{_DAY}[-/._]{_DAY}[-/._]{_YEAR}|{_DAY}/{_DAY}/\d\d)($|\D)"
    rf"|\b{_DAY}(st|nd|rd|th)?[ -]{_MONTH}\b|\b{_MONTH}\.? {_DAY}(st|nd|rd|th)?\b"
)


def shape_of(text: pl.Expr, *, dates: bool = False) -> pl.Expr:
    """The kind of identifier that each text seems to hold, or null. `dates` count where times are shifted."""
    shapes = SHAPES | {"true date": _DATE} if dates else SHAPES
    kind = pl.coalesce(
        pl.when(text.str.contains(f"(?i){pattern}")).then(pl.lit(kind)) for kind, pattern in shapes.items()
    )
    # One pseudonym in 44 million has the letters a to f alone, and a large release holds millions.
    return pl.when(~text.str.contains(PSEUDONYM)).then(kind)


def look_like_identifiers(values: pl.Series, *, dates: bool) -> pl.Series:
    """Those of the distinct `values` that have an identifier's shape."""
    distinct = values.unique().drop_nulls().to_frame("value")
    return distinct.filter(shape_of(pl.col("value"), dates=dates).is_not_null()).to_series()
