"""Text, numbers and booleans as people write them. What cannot be read becomes null."""

from collections.abc import Iterable

import polars as pl

from mdf.schema import Column
from mdf.study.output import FORMULA_START

MISSING = r"(?i)^(|n/?a|#n/a|<na>|nan|nat|null|none|\\N|-+|\.)$"
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "0,0"), False),
}
_TWO_READINGS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is either a fraction or over a thousand
_OTHER_MARK = {".": ",", ",": "."}


class ColumnError(Exception):
    """A column is ambiguous or wrong, as first seen in `row`. `option` is a second remedy."""

    def __init__(self, row: int, problem: str, option: str = "") -> None:
        super().__init__(problem)
        self.row, self.option = row, option


def first_row(mask: pl.Series) -> int:
    return mask.arg_true()[0]


def blanked(text: pl.Series, pattern: str = MISSING) -> pl.Series:
    """`text` with null for the values that match."""
    return text.set(text.str.contains(pattern).fill_null(False), None)


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed text, null if blank. A code that a frame holds as 7.0 is `7`."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = cells.cast(pl.String).str.strip_chars(" \t\n\r\0\xa0\u3000\u200b\ufeff")
    return text.set((text == "").fill_null(False), None)


def as_words(text: pl.Series, *, unescape: bool) -> pl.Series:
    """Text in one Unicode spelling; `unescape` drops the apostrophe that guards a formula."""
    if not text.str.contains(r"^'|[^\x00-\x7f]").any():
        return text
    return (text.str.replace(f"^'({FORMULA_START})", "$1") if unescape else text).str.normalize("NFC")


def as_booleans(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)


def as_codes(text: pl.Series, column: Column) -> pl.Series:
    """A coded column's words, or the numbers that stand for them."""
    known = [*column.codes.values(), *map(str, [*column.codes, *column.unknown])]
    words = text.str.to_lowercase().str.replace(r"[.,]0+$", "").str.replace_all(" ", "_", literal=True)
    return words.set(~words.is_in(known).fill_null(True), None)


def decimal_mark(columns: Iterable[pl.Series]) -> str | None:
    """The decimal mark that these columns show beyond doubt, if they show just one."""
    shown = set()
    for text in columns:
        clear = text.filter(~text.str.contains(_TWO_READINGS))
        shown |= {m for m in ".," if clear.str.contains(rf"^[^{m}]*\d[{m}]\d+([eE][+-]?\d+)?$").any()}
    return shown.pop() if len(shown) == 1 else None


def as_numbers(
    text: pl.Series, column: Column, decimal: str | None, separator: str | None, others: Iterable[pl.Series]
) -> pl.Series:
    """Floats. For values like 1,234 the mark is `decimal`, or what the range, the column or `others` show."""
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and (
        decimal == "." or (not decimal and separator in (",", None))
    ):
        return plain
    text = text.str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    text = text.str.replace(r"^\((\d.*)\)$|^(\d.*)-$", "-$1$2")  # a spreadsheet's other negatives
    is_share = column.valid == (0, 1)
    scale = text.str.ends_with("%").cast(pl.Float64) * (99 if is_share else 0) + 1
    if is_share or column.unit == "%":
        text = text.str.replace(r"\s*%$", "")
    readings = {mark: _with_mark(text, mark) / scale for mark in ".,"}
    doubtful = text.str.contains(_TWO_READINGS).fill_null(False)
    mark = decimal or "."
    if not decimal and doubtful.any():
        possible = [m for m in ".," if _are_possible(readings[m].filter(doubtful), column)]
        shown = possible[0] if len(possible) == 1 else decimal_mark([text]) or decimal_mark(others)
        if not shown and (separator == ";" or text.filter(doubtful).str.contains(",").any()):
            raise ColumnError(
                first_row(doubtful),
                "has a number like 1,234 or 1.234, whose mark may set off decimals or thousands. "
                "Save it with decimal points and commas between fields",
                "--decimal point or --decimal comma",
            )
        mark = shown or "."
    return readings[mark].fill_null(readings[_OTHER_MARK[mark]])


def _with_mark(text: pl.Series, mark: str) -> pl.Series:
    grouping = f"[{_OTHER_MARK[mark]} '\u2019]"
    is_grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?$").fill_null(
        False
    )
    if is_grouped.any():
        text = text.str.replace_all(grouping, "").zip_with(is_grouped, text)
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def _are_possible(numbers: pl.Series, column: Column) -> bool:
    in_range = not column.valid or numbers.is_between(*column.valid).all()
    return bool(in_range and (column.kind != "int" or (numbers == numbers.round()).all()))
