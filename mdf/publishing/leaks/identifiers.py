"""Recognising direct identifiers and dates in text, such as addresses, phone numbers and coordinates."""

import polars as pl

from mdf.privacy.pseudonyms import SHAPE as PSEUDONYM

_PAIR = "[0-9a-f]{2}"
_BYTE = "[0-9a-f]{1,2}"  # iOS and others leave out a leading zero
# These could be a list of answers, a number or a word, unless a digit stands next to a letter.
_LOOSE_ADDRESS = rf"(?i)(?:^|[^0-9a-z~])({_BYTE}([-._ ]{_BYTE}){{5,}}|[0-9a-f]{{10,12}})($|[^0-9a-z])"
_DIGIT_BY_LETTER = r"(?i)\d[a-f]|[a-f]\d"
_APART = r"(^|[^\w.])", r"($|[^\w.]|\.($|\D))"  # not part of a longer word or number
_DEGREES = r"-?\d{1,3}[.,]\d{3,}"
_STREETS = "street|st|avenue|ave|road|rd|lane|boulevard|blvd|drive"
PATTERNS = {
    "hardware address": rf"{_PAIR}([:-]{_PAIR}){{5}}|\b[0-9a-f]{{4}}(\.[0-9a-f]{{4}}){{2}}\b"
    rf"|{_BYTE}(:{_BYTE}){{5}}|^\s*([0-9a-f]{{12}}|[0-9a-f]{{16}})\s*$",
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
_MONTH_ABROAD = (
    "(januar|jänner|februar|märz|mai|juni|juli|oktober|dezember|janvier|février|mars|avril|juin|juillet|août"
    "|septembre|octobre|novembre|décembre|enero|febrero|marzo|abril|mayo|junio|julio|agosto|septiembre"
    "|octubre|noviembre|diciembre|gennaio|febbraio|aprile|maggio|giugno|luglio|settembre|ottobre|dicembre"
    "|janeiro|fevereiro|março|maio|junho|julho|setembro|outubro|novembro|dezembro|januari|februari|maart|mei"
    "|augustus)"
)
MONTH_NAME = f"({_MONTH}|{_MONTH_ABROAD})"
_DAY, _YEAR = r"[0-3]?\d", r"(19|20)\d\d"
_MM, _DD, _NTH = "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"(st|nd|rd|th|er|\.)?"
_WEEK = r"(w|wk|week|kw|cw)[ _.-]?[0-5]?\d"
_NUMERIC_DATES = (
    rf"{_YEAR}[-/._]{_DAY}[-/._]{_DAY}",
    rf"{_DAY}[-/._]{_DAY}[-/._]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d",
    rf"{_YEAR}{_MM}{_DD}",
    rf"{_YEAR}[-/m]{_MM}|{_MM}/{_YEAR}",
    rf"{_YEAR}[ _/-]?({_WEEK}|q[1-4])",
    rf"{_YEAR} ?[年년]\d*|\d ?[月월] ?{_DAY} ?[日일]",
)
_DATES_IN_WORDS = (
    rf"{_DAY}{_NTH}( of | de |[ _/-])?{MONTH_NAME}",
    rf"{MONTH_NAME}\.?[ _/-]'?{_DAY}{_NTH}",
    rf"{MONTH_NAME}(\.?,?[ _/-]?| de | of ){_YEAR}|{_YEAR}[ _/-]?{MONTH_NAME}",
    rf"{_DAY}{MONTH_NAME}(\d\d){{1,2}}",
    rf"({_WEEK}|q[1-4])(,? |[_/-]| of ){_YEAR}",
)
_DATE = (
    rf"(^|\D)({'|'.join(_NUMERIC_DATES)})($|\D)"
    rf"|(\b|_)({'|'.join(_DATES_IN_WORDS)})(\b|_)"
    rf"|^\s*({_DD}[.-]{_DD}[.-]\d\d)\s*$"
)


def identifier_kind(text: pl.Expr, *, dates: bool = False) -> pl.Expr:
    """The kind of identifier that each text seems to hold, or null. `dates` count where times are shifted."""
    shapes = PATTERNS | {"true date": _DATE} if dates else PATTERNS
    is_address = text.str.extract(_LOOSE_ADDRESS).str.contains(_DIGIT_BY_LETTER)
    kind = pl.coalesce(
        *(pl.when(text.str.contains(f"(?i){shape}")).then(pl.lit(kind)) for kind, shape in shapes.items()),
        pl.when(is_address).then(pl.lit("hardware address")),
    )
    # One pseudonym in 44 million has the letters a to f alone, and a large release holds millions.
    return pl.when(~text.str.contains(PSEUDONYM)).then(kind)


def look_like_identifiers(values: pl.Series, *, dates: bool) -> pl.Series:
    """Those of the distinct `values` that have an identifier's shape."""
    distinct = values.unique().drop_nulls().to_frame("value")
    return distinct.filter(identifier_kind(pl.col("value"), dates=dates).is_not_null()).to_series()


def redacted(names: list[str], *, dates: bool = False) -> list[str]:
    """The names of files or columns, less those that would themselves give something away."""
    telling = set(look_like_identifiers(pl.Series(names, dtype=pl.String), dates=dates))
    return ["(name withheld)" if name in telling else name for name in names]
