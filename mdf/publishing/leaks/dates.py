"""Recognising true dates among other values. One of them beside a shifted time gives the shift away.

A release knows each row's true time, and an audit only its shifted time, so each has tests of its own.
"""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from mdf._utils.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, WEEK_MS
from mdf.publishing.leaks.identifiers import MONTH_NAME
from mdf.schema import TIME

SAMPLE_ROWS = 2_000
MOSTLY = 0.8
NEAR = 92 * DAY_MS
FURTHEST_SHIFT = 11 * 366 * DAY_MS
LIFETIME = 100 * 366 * DAY_MS


def _origin(year: int, month: int = 1, day: int = 1) -> int:
    """The epoch millisecond at which a day begins."""
    return (date(year, month, day) - date(1970, 1, 1)).days * DAY_MS


TimeScale = tuple[float, float]  # a way to count time: the epoch milliseconds of 0, and the milliseconds in 1
SPREADSHEET, UNIX_SECONDS, UNIX_MS = (_origin(1899, 12, 30), DAY_MS), (0, SECOND_MS), (0, 1)
TIME_SCALES = (
    SPREADSHEET,
    (_origin(1904), DAY_MS),  # older Excel on a Mac
    UNIX_SECONDS,
    UNIX_MS,
    *((0, unit) for unit in (DAY_MS, HOUR_MS, MINUTE_MS, 1e-3, 1e-6)),
    *((_origin(1960), unit) for unit in (DAY_MS, SECOND_MS, 1)),  # SAS and Stata
    (_origin(1582, 10, 14), SECOND_MS),  # SPSS
    (_origin(2001), SECOND_MS),  # Apple
    (_origin(1), DAY_MS),  # Python's ordinals
    (_origin(1) - 367 * DAY_MS, DAY_MS),  # MATLAB
    (_origin(1), 1e-4),  # .NET
    (_origin(1601), 1e-4),  # Windows
    (_origin(1858, 11, 17), DAY_MS),  # modified Julian days
    (-2_440_587.5 * DAY_MS, DAY_MS),  # Julian days
    (_origin(1970) - 1970 * 365.2425 * DAY_MS, 365.2425 * DAY_MS),  # years, whole or decimal
)
_Y, _M, _D = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_FULL_DATE = rf"^({_Y}{_M}{_D}(\d\d){{0,3}}|(0?[1-9]|[12]\d|3[01]){_D}{_Y})$"
_PART_OF_YEAR = rf"^{_Y}(0[1-9]|[1-4]\d|5[0-3]|[0-2]\d\d|3[0-6]\d)$"  # a month, week or day after the year
_SHORT_DATES = ("%y%m%d", "%d%m%y", "%m%d%y", "%m%d", "%d%m", "%y%m", "%y%V", "%Y%m", "%G%V", "%Y%j")
# A part of a date: the words that name it, its formats, and its greatest value.
_DATE_PARTS = {
    "week": ("w|wk|week|weeknum|isoweek|woy|kw|cw|woche|semaine|semana|settimana", ("%V", "%U", "%W"), 53),
    "day of year": ("doy|yday|julian|jday|dayofyear|day_of_year|day", ("%j",), 366),
    "day": ("day|dom|mday|dd|tag|jour|dia|giorno", ("%d",), 31),
    "month": ("month|mon|mm|monat|mois|mes|mese", ("%m",), 12),
    "quarter": ("quarter|qtr", ("%q",), 4),
    "year": ("year|yr|yy|yyyy|jahr|annee|ano|anno", ("%Y", "%y"), 2100),
}
_FILLERS = "iso|calendar|cal|number|num|no|nr|of|the|in|local|utc|true|start|end|survey|response|submit(ted)?"
_NAMES_A_DATE = re.compile(
    r"(?<!up)(?<!vali)date|datum|fecha|stamp|epoch|serial|birth|ed_(at|on)$"
    r"|(^|_)(dob|born|ts|dt|when|submitted|created|enrolled)($|_)"
)
_NAMES_AN_AMOUNT = re.compile(
    r"step|count|total|sum|mean|cal(orie|$)|distance|duration|length|size|byte|income|salary|price|cost|score"
)


def is_placeholder(time: pl.Expr) -> pl.Expr:
    """Whether a time is one that programs write for "never" or "unknown", in any zone."""
    instant = time.dt.epoch("ms")
    is_zero = instant.abs() < DAY_MS
    return is_zero | (instant < _origin(1900, 1, 3)) | (instant > _origin(2099))


class ColumnSample:
    """Some of a column's values as numbers, each with its row's time in milliseconds, or NaN."""

    def __init__(self, values: pl.Series, times: pl.Series | None) -> None:
        self.name = values.name.lower()
        rows = values.to_frame("value").with_columns(time=pl.lit(times, pl.Int64)).drop_nulls("value")
        rows = rows.gather_every(rows.height // SAMPLE_ROWS + 1)
        self.names_months = False
        if values.dtype == pl.String:
            texts = rows["value"].str.strip_chars().str.to_lowercase()
            self.names_months = _share(texts.str.contains(rf"^{MONTH_NAME}\.?$").to_numpy()) > 0.5
            if _share(texts.str.contains(rf"^({_DATE_PARTS['week'][0]})\W*\d+$").to_numpy()) > 0.5:
                self.name = "week"
            rows = rows.with_columns(value=_as_numbers(texts))
        # Zero and less stand for no answer.
        rows = rows.cast(pl.Float64).filter(pl.col("value") > 0, pl.col("value").is_finite())
        self.values, self.times = rows["value"].to_numpy(), rows["time"].to_numpy()
        self.is_amount = bool(_NAMES_AN_AMOUNT.search(self.name))
        self.is_named_date = bool(_NAMES_A_DATE.search(self.name)) and not self.is_amount

    def holds_dates(self, span: tuple[int, int] | None) -> bool:
        """Whether the values are dates, whether or not the times and `span` are shifted."""
        if self.names_months or not len(self.values):
            return self.names_months
        if self._digits_match(_FULL_DATE) or (not self.is_amount and self._digits_match(_PART_OF_YEAR)):
            return True
        first, last = span or (_origin(2000), _origin(2040))
        for origin, unit in self._far_from_zero(TIME_SCALES):
            instants = origin + self.values * unit
            if _mostly_between(instants, first - FURTHEST_SHIFT, last + FURTHEST_SHIFT) and (
                self._keeps_pace(instants) or (self.is_named_date and unit <= DAY_MS)
            ):
                return True
        origin, unit = SPREADSHEET  # of a birth, say; but far from the study, small counts look the same
        is_serial = _mostly_between(origin + self.values * unit, max(first - LIFETIME, _origin(1925)), last)
        return is_serial and bool(re.search("birth.?da|dob|born|(^|_)date($|_)", self.name))

    def holds_true_dates(self, span: tuple[int, int]) -> bool:
        """Whether the values tell the true times of their rows, or of the study, which lasts for `span`."""
        if self.is_amount and len(np.unique(self.values)) < 5:
            return False
        for origin, unit in () if self.is_amount else self._far_from_zero(TIME_SCALES[:-1]):  # all but years
            margin = NEAR if unit >= HOUR_MS else 4 * NEAR  # larger numbers fit less often by chance
            if _mostly_between(origin + self.values * unit, span[0] - margin, span[1] + margin):
                return True
        # With no time of its own, a row may tell of any day of the study.
        is_timed = bool(len(self.times)) and not np.isnan(self.times).all()
        days = self.times if is_timed else np.arange(span[0], span[1] + DAY_MS, DAY_MS)
        calendar = pl.Series(days).fill_nan(None).cast(pl.Int64).cast(TIME)
        for date_format, is_named in self._candidate_formats():
            true = calendar.dt.to_string(date_format).cast(pl.Float64).to_numpy()
            if self._match(true, is_named) if is_timed else is_named and _mostly(np.isin(self.values, true)):
                return True
        return False

    def may_hold_dates(self) -> bool:
        """Whether the values could be true weeks, days, months or years, beside shifted times.

        The weeks or days of the study itself look the same, and are taken to count from 1.
        """
        if not len(self.values) or self.is_amount or (self.values % 1).any():
            return False
        least, most = self.values.min(), self.values.max()
        counts_the_study = least == 1 and not re.search("iso|cal|year|_of_month|doy|yday|woy|kw", self.name)
        for part, (words, _, greatest) in _DATE_PARTS.items():
            is_named = re.fullmatch(rf"(({_FILLERS})_)*({words})(_({_FILLERS}|year|month))*", self.name)
            fits = (1990 if part == "year" else 1) <= least <= most <= greatest
            if is_named and fits and len(self.name) > 1 and not counts_the_study:
                return True
        month_starts = np.unique(self.times // DAY_MS - self.values)
        if most <= 31 and len(month_starts) > 1 and np.isin(np.diff(month_starts), (28, 29, 30, 31)).all():
            return len(np.unique(self.values)) >= 5
        is_counter = any(self._keeps_pace(self.values * unit) for unit in (DAY_MS, WEEK_MS))
        return bool(is_counter and least > 1 and len(np.unique(self.values)) >= 5)

    def stray_dates(self, span: tuple[int, int]) -> list[tuple[float, float]]:
        """The ranges of numbers that spell the study's dates, if the usual values are far smaller.

        A spreadsheet turns an answer such as 3/4 into a date.
        """
        first, last = span[0] - 4 * NEAR, span[1] + 4 * NEAR
        scales = (SPREADSHEET, UNIX_SECONDS, UNIX_MS)
        ranges = [((first - origin) / unit, (last - origin) / unit) for origin, unit in scales]
        days = pl.Series([first, last]).cast(TIME).dt.to_string("%Y%m%d").cast(pl.Float64)
        usual = np.inf if self.is_amount or not len(self.values) else np.median(self.values)
        return [(low, high) for low, high in [*ranges, (days[0], days[1])] if 200 * usual < low]

    def _far_from_zero(self, scales: Sequence[TimeScale]) -> list[TimeScale]:
        """Any small number, such as the seconds since the study began, is a date close to some origin."""
        usual = np.median(self.values) if len(self.values) else 0
        return [(origin, unit) for origin, unit in scales if usual * unit > 3 * 366 * DAY_MS]

    def _digits_match(self, pattern: str) -> bool:
        """Whether most values, written as whole numbers, match a pattern."""
        if np.median(self.values) < 10**5:
            return False
        digits = pl.Series(self.values).cast(pl.Int64, strict=False).cast(pl.String)
        return _mostly(digits.str.contains(pattern).fill_null(False).to_numpy())

    def _keeps_pace(self, instants: np.ndarray) -> bool:
        """Whether these instants move on as the rows' times do."""
        is_timed = ~np.isnan(self.times)
        times, instants = self.times[is_timed], instants[is_timed]
        if len(np.unique(times // DAY_MS)) < (5 if self.is_amount else 2):
            return False
        spread = [np.ptp(np.quantile(values, [0.1, 0.9])) for values in (instants - times, times)]
        return bool(spread[0] < spread[1] / 2)

    def _candidate_formats(self) -> list[tuple[str, bool]]:
        """The formats that the values might be in, and whether the column's name says so."""
        usual = np.median(self.values) if len(self.values) else np.inf
        candidates = [
            (date_format, self.is_named_date) for date_format in _SHORT_DATES if 100 < usual < 10**7
        ]
        is_rate = re.search(r"(^|_)(per|a|last|past|ago|since|days|hours|times)($|_)", self.name)
        for words, formats, greatest in _DATE_PARTS.values():
            is_named = not is_rate and bool(re.search(rf"(^|_)({words})($|_)", self.name))
            candidates += [(date_format, is_named) for date_format in formats if usual <= greatest]
        return candidates

    def _match(self, true: np.ndarray, is_named: bool) -> bool:
        """Whether the values are the `true` ones more often than answers on a scale could be by chance."""
        # An answer may speak of the day or week before, and programs differ on which week is the first.
        slips = (0, -1, 1) if np.median(self.values) > 7 else (0,)
        is_equal = max((self.values // 1 == true + slip for slip in slips), key=np.sum)
        if _share(is_equal) < 0.6 or not _mostly(np.abs(self.values - true) < 2):
            return False
        distinct, days = len(np.unique(true[is_equal])), len(np.unique(self.times[is_equal] // DAY_MS))
        is_large = self.values[is_equal].min() > 31
        is_sure = days >= 10 and (distinct >= 3 or (distinct == 2 and _share(is_equal) > 0.95))
        return bool(is_named or is_sure or (is_large and distinct >= 3) or self.values[is_equal].min() > 1000)


def _as_numbers(texts: pl.Series) -> pl.Series:
    """The numbers in text such as `45355,5`, `week 10` or `4/3`, the last as 403."""
    pairs = texts.str.replace(r"^(\d\d?)[/-](\d)$", "${1}0${2}").str.replace(
        r"^(\d\d?)[/-](\d\d)$", "${1}${2}"
    )
    bare = pairs.str.replace(rf"^(?:{_DATE_PARTS['week'][0]}|day)\W*(\d+)$", "${1}").str.replace(",", ".")
    return bare.cast(pl.Float64, strict=False)


def _share(holds: np.ndarray) -> float:
    return float(holds.mean()) if len(holds) else 0.0


def _mostly(holds: np.ndarray) -> bool:
    return _share(holds) >= MOSTLY


def _mostly_between(values: np.ndarray, low: float, high: float) -> bool:
    return _mostly((low <= values) & (values <= high))
