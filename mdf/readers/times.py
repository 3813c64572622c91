"""Dates and times as people write them. What cannot be read becomes null."""

from collections.abc import Iterable

import polars as pl

from mdf.readers.values import ColumnError, first_row
from mdf.schema import TIME
from mdf.study.clock import instant
from mdf.units import DAY_MS, MINUTE_MS

DATE_ORDERS = {"dmy": "$3-$2-$1", "mdy": "$3-$1-$2", "ymd": "$1-$2-$3"}
WALL = pl.Datetime("ms")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_YEAR_LAST = r"^(\d{1,2})[-/. ] ?(\d{1,2})[-/. ] ?(\d{4}|\d{2})"
_NUMBER = r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$"
_COMPACT = r"^20\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$"
_ROUNDED = r"^\d([.,]\d{1,6})?[eE]\+?\d+$"
_MONTH = f"({'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)}|sept)" + r"\.?"
# Each rewrites one family of spellings, in lower case, towards `year-month-day time offset`.
_REWRITES = (
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? +", ""),
    (rf"^{_MONTH} +(\d\d?) (\d\d:.*) (\d{{4}})$", "$4-$1-$2 $3"),  # Java and `date`
    (rf"^(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/ ,]*(\d{{4}}|\d\d)", "$3-$2-$1"),
    (rf"^{_MONTH}[-/ ]+(\d\d?)(?:st|nd|rd|th)?[-/ ,]+(\d{{4}}|\d\d)", "$3-$1-$2"),
    (r"^(\d{4})(\d\d)(\d\d)[t _]?(\d\d)(\d\d)(\d\d)?", "$1-$2-$3 $4:$5:0$6"),
    (r"^(\d{4})(\d\d)(\d\d)\b", "$1-$2-$3"),
)
_PARTS = (
    r"^(?<year>\d{4}|\d\d)[-/.](?<month>\d\d?|[a-z]+)[-/.](?<day>\d\d?)"
    r"(?:(?:t|,? +(?:at )?)(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d{1,3}(?:[.,]\d+)?))?"
    r" *(?:(?<half>[ap])\.?m\.?)? *(?<utc>z|utc|gmt)?"
    r"(?:(?<sign>[+-])(?<hours>[01]?\d):?(?<minutes>[0-5]\d)?(?: ?[\[(].*| [a-z]+)?)?)?$"
)


def date_order(text: pl.Series, others: Iterable[pl.Series]) -> str | None:
    """The one order of day, month and year that fits dates like 31/01/2024, here and in `others`."""
    is_short = text.str.contains(_YEAR_LAST + r"(\D|$)")
    if not is_short.any():
        return None
    dates = pl.concat([column.str.extract(_YEAR_LAST, 0).unique() for column in (text, *others)]).drop_nulls()
    readings = {order: _from_parts(dates, order)["wall"] for order in DATE_ORDERS}
    readable = pl.DataFrame(readings).select(pl.any_horizontal(pl.all().is_not_null())).to_series().sum()
    fitting = [order for order, days in readings.items() if days.count() == readable]
    if fitting and all(readings[order].equals(readings[fitting[0]]) for order in fitting):
        return fitting[0]
    cause = "may have the day or the month first" if fitting else "mixes day-first and month-first dates"
    if "ymd" in fitting:
        cause = "has two-digit years, which may come first or last"
    options = " or ".join(f"--date-order {order}" for order in fitting or ("dmy", "mdy"))
    raise ColumnError(first_row(is_short), f"{cause}. Write dates as 2024-01-31", options)


def read_times(cells: pl.Series, order: str | None, others: Iterable[pl.Series]) -> pl.DataFrame:
    """Per cell: `utc` if it names an instant, or else `wall`; and `is_date` if it has no time of day."""
    if cells.dtype == pl.Date:
        return _times(cells, wall=cells, is_date=True)
    if isinstance(cells.dtype, pl.Datetime):
        if cells.dtype.time_zone:
            return _times(cells, utc=cells.dt.convert_time_zone("UTC"))
        return _times(cells, wall=cells)
    sample = cells.drop_nulls().gather_every(max(1, cells.count() // 99))
    if (sample.str.contains(_NUMBER) & ~sample.str.contains(_COMPACT)).sum() > len(sample) / 2:
        times = _times(cells, utc=_from_epoch(cells, sample))
    else:
        times = _from_iso(cells, sample)
    rest = (cells.is_not_null() & times["utc"].is_null() & times["wall"].is_null()).arg_true()
    if rest.is_empty():
        return times
    order = order or date_order(cells, others)
    spelled = _from_parts(cells.gather(rest), order or "dmy")
    return pl.DataFrame([column.scatter(rest, spelled[column.name]) for column in times.rechunk()])


def place(wall: pl.Series, zone: str, people: pl.Series | None) -> tuple[pl.Series, pl.Series]:
    """The instants of wall-clock times, and which of them a clock change may have made equal.

    In the hour that comes twice, a person's times are the second round from where they step back, provided
    that their lines are otherwise in order.
    """
    at = pl.col("wall")
    rows = pl.DataFrame({"wall": wall}).with_columns(person=people if people is not None else pl.lit(""))
    if zone == "UTC":
        return wall.dt.replace_time_zone("UTC"), pl.repeat(False, len(wall), eager=True)
    rows = rows.with_columns(
        utc=at.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").cast(TIME)
    )
    is_odd = rows["utc"].is_null() & wall.is_not_null()
    if not is_odd.any():
        return rows["utc"], is_odd
    steps_back = (at < at.shift()).fill_null(False)
    night = ("person", at.dt.date())
    in_order = rows.filter(~is_odd).drop_nulls("wall").group_by("person").agg(ordered=~steps_back.any())
    second = at.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null").cast(TIME)
    is_second = (steps_back.cum_sum() == 1).over(night) & (steps_back.sum() == 1).over(night)
    odd = (
        rows.filter(is_odd)
        .join(in_order, on="person", how="left", maintain_order="left")
        .select(
            pl.coalesce(pl.when(is_second, pl.col("ordered").fill_null(True)).then(second), instant(at, zone))
        )
        .to_series()
    )
    utc = rows["utc"].scatter(is_odd.arg_true(), odd)
    return utc, utc.is_in(odd.implode()).fill_null(False)


def _times(
    cells: pl.Series, utc: pl.Series | None = None, wall: pl.Series | None = None, is_date: bool = False
) -> pl.DataFrame:
    return cells.to_frame().select(
        utc=pl.Series(dtype=TIME).clear(len(cells)) if utc is None else utc.cast(TIME),
        wall=pl.Series(dtype=WALL).clear(len(cells)) if wall is None else wall.cast(WALL),
        is_date=pl.repeat(is_date, len(cells)),
    )


def _from_iso(text: pl.Series, sample: pl.Series) -> pl.DataFrame:
    """The quick way through a column of ISO 8601 times that are all spelled alike."""
    between = "T" if sample.str.contains(r"\dT\d").any() else " "
    has_offset = sample.str.contains(r":\d\d(\.\d+)?(Z|[+-][\d:]+)$").any()
    pattern = f"%Y-%m-%d{between}%H:%M:%S{'%.f' * sample.str.contains('[.]').any()}{'%#z' * has_offset}"
    times = text.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    times = times.set((times.dt.year() < 1000).fill_null(False), None)  # %Y also takes the 14 of 14-03-18
    return _times(text, utc=times) if has_offset else _times(text, wall=times)


def _from_epoch(text: pl.Series, sample: pl.Series) -> pl.Series:
    """One unit serves the whole column: else a reset clock's milliseconds would pass for seconds."""
    if sample.str.contains(_ROUNDED).sum() > len(sample) / 2:
        raise ColumnError(
            first_row(text.str.contains(_ROUNDED)),
            "has times that a spreadsheet rounded, like 1.52E+12. Export them again with all their digits",
        )
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    units = {per_ms: numbers.is_between(1e12 * per_ms, 5e12 * per_ms).sum() for per_ms in (1e-3, 1, 1e3, 1e6)}
    per_ms = max(units, key=units.__getitem__)
    if not units[per_ms]:
        if numbers.is_between(36_526, 73_000).all():
            raise ColumnError(
                first_row(numbers.is_not_null()),
                "seems to hold a spreadsheet's serial numbers. Format it as dates, and save it again",
            )
        per_ms = 1  # no time is possible, and validation will say so
    milliseconds = (numbers / per_ms + 1e-3).floor()  # the nudge undoes binary rounding
    return milliseconds.clip(-1e13, 1e14).cast(pl.Int64, strict=False).cast(TIME)


def _from_parts(text: pl.Series, order: str) -> pl.DataFrame:
    spelled = pl.col("text").str.normalize("NFKC").str.to_lowercase()
    for pattern, replacement in (*_REWRITES[:1], (_YEAR_LAST, DATE_ORDERS[order]), *_REWRITES[1:]):
        spelled = spelled.str.replace(pattern, replacement)
    parts = pl.DataFrame({"text": text}).select(spelled.str.extract_groups(_PARTS)).unnest("text")
    year, day, hour, minute, hours, minutes = (
        pl.col(name).cast(pl.Int64, strict=False)
        for name in ("year", "day", "hour", "minute", "hours", "minutes")
    )
    months = {name[:3]: str(number) for number, name in enumerate(_MONTHS, 1)}
    date = pl.format(
        "{}-{}-{}", year + 2000 * (year < 100), pl.col("month").str.head(3).replace(months), day
    ).str.to_date("%Y-%m-%d", strict=False)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    of_day = ((hour * 3600 + minute * 60 + second) * 1000 + 1e-3).cast(pl.Int64)
    is_date = pl.col("hour").is_null()
    of_day = pl.when(is_date).then(0).when(minute < 60, second < 61, of_day <= DAY_MS).then(of_day)
    wall = date.cast(WALL).dt.epoch("ms") + of_day
    offset = (hours * 60 + minutes.fill_null(0)) * pl.when(pl.col("sign") == "-").then(-MINUTE_MS).otherwise(
        MINUTE_MS
    )
    offset = pl.coalesce(offset, pl.when(pl.col("utc").is_not_null()).then(0))
    return parts.select(
        utc=(wall - offset).cast(TIME), wall=pl.when(offset.is_null()).then(wall).cast(WALL), is_date=is_date
    )
