"""A user's frame on its way in and out: its library, its column names, its time zone and its type of ids."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl

from mdf._utils.arguments import WrongTypeError
from mdf._utils.errors import MdfError, unknown
from mdf.readers.csv.cells import as_polars, spelling
from mdf.readers.csv.columns import listed
from mdf.readers.csv.table import SYNONYMS
from mdf.readers.csv.values import as_text

if TYPE_CHECKING:
    import pandas

Frame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pandas.DataFrame"
Columns: TypeAlias = Mapping[str, str] | None  # the frame's name for a column, by mdf's name

_spelling = lru_cache(1024)(spelling)  # live calls ask about the same few names again and again


def is_frame(value: Any) -> bool:
    """Whether `value` is a polars or pandas frame."""
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or _is_pandas(value)


def _is_pandas(value: Any) -> bool:
    # This spares importing pandas, which need not be installed.
    return hasattr(value, "reset_index") and hasattr(value, "columns")


def to_polars(
    frame: Any,
    names: Collection[str],
    columns: Columns = None,
    *,
    argument: str = "data",
    drop_others: bool = False,
) -> pl.DataFrame:
    """A function's one frame in polars, with `columns` renamed. `names` are the columns that mdf reads.

    With `drop_others`, a pandas frame that names its participants has no other columns converted.
    """
    check_is_frame(frame, argument)
    check_columns(columns, names, [frame])
    return renamed(frame, names, columns, drop_others=drop_others)


def check_is_frame(value: Any, argument: str) -> None:
    if not is_frame(value):
        raise WrongTypeError(
            f"The argument {argument} takes a polars or pandas frame, not this {type(value).__name__}."
        )


def check_columns(columns: Columns, names: Collection[str], frames: Sequence[Any]) -> None:
    """Refuse `columns` unless it maps some of mdf's `names` to columns that one of the `frames` has."""
    if columns is None:
        return
    if not isinstance(columns, Mapping) or not all(isinstance(ours, str) for ours in columns):
        raise WrongTypeError("The argument columns takes a dict, as in columns={'time': 'recorded_at'}.")
    if columns and not frames:
        raise MdfError("The argument columns names the columns of frames, and there are none. Leave it out.")
    present = list(dict.fromkeys(name for frame in frames for name in _header(frame)))
    for ours, theirs in columns.items():
        if ours not in names:
            raise MdfError(f"In columns, mdf's name comes first. {unknown('column', ours, names)}")
        if str(theirs) not in present:
            raise MdfError(f"No frame has a column {theirs!r}. The columns are: {listed(present)}.")


def _header(frame: Any) -> list[str]:
    if _is_pandas(frame):
        return [str(name) for name in (*frame.index.names, *frame.columns) if name is not None]
    return frame.collect_schema().names()


def renamed(
    frame: Any, names: Collection[str], columns: Columns, *, drop_others: bool = False
) -> pl.DataFrame:
    """As `to_polars`, for one of several frames: it need not have all of `columns`."""
    wanted = {ours: str(theirs) for ours, theirs in (columns or {}).items() if ours in names}
    if _is_pandas(frame):
        frame = _from_pandas(frame, names, wanted, drop_others)
    rows = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    wanted = {ours: theirs for ours, theirs in wanted.items() if theirs in rows.columns}
    if not wanted:
        return rows
    mapped = [rows[theirs].alias(ours) for ours, theirs in wanted.items()]
    return rows.drop(set(wanted.values())).with_columns(mapped)


def _from_pandas(
    frame: Any, names: Collection[str], wanted: dict[str, str], drop_others: bool
) -> pl.LazyFrame:
    header = _header(frame)

    def has(name: str) -> bool:
        return wanted.get(name) in header or column_for(name, header) is not None

    if "time" in names and not has("time"):
        frame = _with_time_index_named(frame, {*names, *wanted.values()})
    if drop_others and has("participant"):
        used = [
            name for name in header if name in wanted.values() or any(column_for(n, [name]) for n in names)
        ]
        frame = frame.loc[:, [str(name) in used for name in frame.columns]]
    return as_polars(frame)


def _with_time_index_named(frame: Any, taken: Collection[str]) -> Any:
    """A pandas frame whose index of times, if it has one that is not `taken`, is named `time`."""
    for level, name in enumerate(frame.index.names):
        if frame.index.get_level_values(level).dtype.kind == "M" and name not in taken:
            return frame.rename_axis(
                index=[*frame.index.names[:level], "time", *frame.index.names[level + 1 :]]
            )
    return frame


def column_for(name: str, header: Collection[str]) -> str | None:
    """The column of a `header` that stands for mdf's `name`: in another spelling, or under a synonym."""
    if name in header:
        return name
    spelt = {_spelling(theirs): theirs for theirs in header}
    candidates = (_spelling(word) for word in (name, *SYNONYMS.get(name, ())))
    return next((spelt[word] for word in candidates if word in spelt), None)


def zone_of(frames: Iterable[pl.DataFrame]) -> str | None:
    """The zone that the frames' times carry. UTC gives way to a local zone, and two of those give None."""
    zones = {kind.time_zone for rows in frames for kind in rows.dtypes if isinstance(kind, pl.Datetime)}
    candidates = zones - {None, "UTC"} or zones - {None}
    return candidates.pop() if len(candidates) == 1 else None


def as_codes(ids: pl.Series) -> pl.Series:
    """A user's ids as the text by which mdf knows participants. The id 7.0 is `7`."""
    return as_text(ids) if ids.dtype.is_float() else ids.cast(pl.String)


def code_of(participant: Any) -> str:
    """As `as_codes`, for one id."""
    return str(participant).removesuffix(".0") if isinstance(participant, float) else str(participant)


def codes_of(participants: Any) -> list[str]:
    """The codes of the ids that a user lists, or of the one that they give as text."""
    return [participants] if isinstance(participants, str) else [code_of(one) for one in participants]


def id_type_of(frames: Iterable[pl.DataFrame], names: Sequence[str] = ("participant",)) -> pl.DataType:
    """The type of the frames' ids. Whole numbers of several types give Int64, and other mixtures text."""
    found = (rows[column] for rows in frames for name in names if (column := column_for(name, rows.columns)))
    kinds = {ids.dtype for ids in found if ids.count()}
    if len(kinds) > 1:  # pandas makes floats of integers where some are missing
        return pl.Int64() if all(kind.is_numeric() for kind in kinds) else pl.String()
    kind = kinds.pop() if kinds else pl.String()
    return kind if kind.is_numeric() or kind in (pl.Categorical, pl.Enum) else pl.String()


def with_id_type(
    result: pl.DataFrame, id_type: pl.DataType, names: Sequence[str] = ("participant",), *, sort: bool = False
) -> pl.DataFrame:
    """`result` with its ids, which mdf holds as text, in the type that the user gave them in.

    Say `sort` if the rows are in order of their ids, so that 2 comes before 10 where those are numbers.
    """
    if id_type == pl.String:
        return result
    try:
        result = result.with_columns(pl.col(names).cast(id_type))
    except pl.exceptions.InvalidOperationError:  # some ids came from elsewhere, and are not of that type
        return result
    return result.sort(names, maintain_order=True) if sort and id_type.is_numeric() else result
