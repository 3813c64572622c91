"""Making sure that a frame with no `participant` column is one person's."""

import re
from collections.abc import Iterable

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.csv.cells import column_name
from mdf.schema import SENSORS, TIME

_PEOPLE = re.compile(
    r"(^|_)(user|subj(ect)?|participant|person|student|patient|respondent|volunteer|member|employee|ppt)"
    r"_?(id|uuid|code|name|no|nr|num|number)?$|^(who|[psu]?u?id|record_id|study_(id|code))$"
)
_CODE = r"^\p{L}*[-_ ]?\d+$|^[[:xdigit:]-]{8,}$"  # P07, or a UUID
# Words in the names of columns that describe a row, and do not say whose it is.
_DESCRIPTIVE = {
    *(
        word
        for table in SENSORS
        for column in table.columns
        for word in column.name.split("_")
        if len(word) > 2
    ),
    *(table.name for table in SENSORS),
    *("date", "day", "hour", "minute", "month", "timestamp", "timezone", "tz", "week", "weekday", "year"),
    *("altitude", "course", "elevation", "hdop", "heading", "provider", "satellites", "status", "voltage"),
    *("category", "comment", "event", "label", "mode", "note", "notes", "place", "stay", "trip", "type"),
} - {
    "account",
    "address",
    "android",
    "brand",
    "class",
    "code",
    "device",
    "imei",
    "model",
    "name",
    "number",
    "other",
    "participant",
}
MIN_RUN_ROWS = 3  # rows; the codes of people who log side by side change more often than this


def check_one_person(name: str, others: Iterable[pl.Series], rows: pl.DataFrame) -> None:
    """Refuse a frame of readings if one of its `others` columns, which mdf does not read, may name people.

    Several people's rows can look just like one person's. So any column of codes is suspect, unless its name
    or the way it changes over time shows that it is something else. `rows` has the frame's `time` and any
    `device`.
    """
    times = rows["time"] if "time" in rows.columns else pl.Series(dtype=TIME).clear(rows.height)
    # A phone that follows another is taken for its replacement.
    if "device" in rows.columns and _varies(rows["device"]) and _overlap(rows["device"], times):
        raise MdfError(
            f"{name} has no participant, and several phones that log at the same time. Add a column "
            "'participant' that says whose each row is."
        )
    for column in others:
        if _is_named_for_people(column) or (
            _groups_rows(column) and not _is_descriptive(column, times) and not _is_a_state(column, times)
        ):
            raise _refusal(name, column)


def check_one_respondent(name: str, others: Iterable[pl.Series], times: pl.Series) -> None:
    """As `check_one_person`, for moments or surveys. Their columns are answers, unless shown not to be."""
    for column in others:
        is_coded = column.dtype == pl.String and column.str.contains(_CODE).all()
        is_coded = is_coded and column.str.contains(r"\p{L}").any()
        if _is_named_for_people(column) or (
            _groups_rows(column)
            and not _is_descriptive(column, times)
            and (is_coded or _separates_series(column, times))
        ):
            raise _refusal(name, column)


def _refusal(name: str, column: pl.Series) -> MdfError:
    return MdfError(
        f"{name} has no participant. If {column.name!r} tells people apart, rename it 'participant'. "
        "If the rows are all one person's, drop that column or add a column 'participant'."
    )


def _words(column: pl.Series) -> list[str]:
    return column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name)).split("_")


def _varies(column: pl.Series) -> bool:
    """Whether a column holds codes, as text or whole numbers, and more than one."""
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary)
    if not (is_text or column.dtype.is_numeric()):
        return False
    values = (column.fill_nan(None) if column.dtype.is_float() else column).drop_nulls()
    if values.is_empty() or (column.dtype.is_float() and not (values == values.round()).all()):
        return False
    return (values != values[0]).any()


def _is_named_for_people(column: pl.Series) -> bool:
    name = "_".join(_words(column))
    if not (_PEOPLE.search(name) and _varies(column)):
        return False
    return _groups_rows(column) or name != "id"  # that may also number the rows


def _is_descriptive(column: pl.Series, times: pl.Series) -> bool:
    words = _words(column)
    # Trips follow one another, whereas an `app_id` may be that of each person's install.
    return bool(_DESCRIPTIVE.intersection(words)) and not (words[-1] == "id" and _overlap(column, times))


def _groups_rows(column: pl.Series) -> bool:
    """Whether codes repeat, as a person's does and a row's number does not."""
    return _varies(column) and column.drop_nulls().n_unique() <= column.count() / 2


def _is_a_state(column: pl.Series, times: pl.Series) -> bool:
    """Whether a column looks like a state in one evenly sampled log: its values last a while, and recur."""
    rows = pl.DataFrame({"value": column, "time": times}).drop_nulls("time").sort("time")
    steps, runs = rows["time"].dt.epoch("ms").diff().to_frame("step"), rows["value"].rle().len()
    step, usual = pl.col("step"), pl.col("step").median()
    is_even = steps.select(((step - usual).abs() < usual / 10).mean() > 0.9).item()
    return bool(is_even) and column.n_unique() < runs <= rows.height / MIN_RUN_ROWS


def _separates_series(column: pl.Series, times: pl.Series) -> bool:
    """Whether each value has its own time series. Such series are listed in turn, or share their times."""
    rows = pl.DataFrame({"value": column, "time": times})
    if times.n_unique() <= rows.height / 2 and not rows.is_duplicated().any():
        return True
    is_in_turn = column.rle().len() == column.n_unique()
    return is_in_turn and _overlap(column, times)


def _overlap(column: pl.Series, times: pl.Series) -> bool:
    """Whether the rows of some value lie for the most part in the time of another's."""
    rows = pl.DataFrame({"value": column, "time": times}).drop_nulls()
    spans = rows.group_by("value").agg(first=pl.min("time"), middle=pl.median("time"), last=pl.max("time"))
    return (
        spans.sort("first", "last")
        .select((pl.col("middle") <= pl.col("last").cum_max().shift()).any())
        .item()
    )
