"""New data as a model meets it: rows that a caller brings, and notes on what training did not prepare for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from mdf._utils.errors import MdfError
from mdf.features.source import Source
from mdf.readers.mdf_context import LABEL_PREFIX, column_name
from mdf.readers.tabular import Conventions, read_table
from mdf.schema import TABLES
from mdf.schema.columns import EVENT_TIME
from mdf.tasks.context.inputs import KEYS, TIME
from mdf.tasks.context.sensors import sensor_of

MOST_LISTED = 8


@dataclass
class Novelty:
    """Gathers, over pieces of new data, which of a model's `features` were known and which were not 0."""

    features: list[str]
    never_set: list[str]
    never_known: list[str]
    classes: list[str]
    known: set[str] = field(default_factory=set)
    set_: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)

    def meet(self, matrix: np.ndarray, labels: pl.Series | None = None) -> None:
        never_set, never_known = unmet(self.features, matrix)
        self.known |= {*self.features} - {*never_known}
        self.set_ |= {*self.features} - {*never_set}
        self.labels.update([] if labels is None else labels.drop_nulls().unique().cast(pl.String))

    def notes(self) -> list[str]:
        if not self.known:
            raise MdfError(
                f"The data has none of the model's features ({listed(self.features)}). "
                "Bring those, or train a model on data like this."
            )
        missing = [name for name in self.features if name not in self.known and name not in self.never_known]
        heard = set(map(sensor_of, self.known))
        silent = sorted(set(map(sensor_of, missing)) - heard)
        findings = {
            "Missing sensors, which cost accuracy": silent,
            "Missing features": [name for name in missing if sensor_of(name) in heard],
            "Unseen in training, and so ignored": [name for name in self.never_set if name in self.set_],
            "Labels that the model never learnt, and cannot predict": sorted(self.labels - set(self.classes)),
        }
        notes = [f"{what}: {listed(names)}." for what, names in findings.items() if names]
        return notes + ["These predictions rest on the clock alone."] * (heard == {TIME} and bool(silent))


def unmet(features: list[str], matrix: np.ndarray) -> tuple[list[str], list[str]]:
    """The features, which are the first columns of `matrix`, that are never other than 0, and never known."""
    names, largest = np.array(features), np.fmax.reduce(np.abs(matrix[:, : len(features)]), initial=-1)
    return names[largest <= 0].tolist(), names[largest < 0].tolist()


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more


def as_readings(
    readings: Mapping[str, Any], participant: str, timezone: str
) -> tuple[dict[str, pl.DataFrame], list[str]]:
    """One person's raw readings as frames, with null for categories that mdf does not know, and notes."""
    frames, found = {}, []
    for name, rows in readings.items():
        frame = pl.DataFrame(rows, infer_schema_length=None, strict=False)
        if "participant" in frame and frame["participant"].n_unique() > 1:
            raise MdfError("The readings are of several participants. Give one person's.")
        for column in TABLES[name].columns if name in TABLES else ():
            if column.codes and column.name in frame:
                values = frame[column.name]
                known = [str(code) for code in (*column.codes, *column.codes.values(), *column.unknown)]
                spelled = values.cast(pl.String).str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
                is_known = spelled.str.replace_all(" ", "_").is_in(known).fill_null(True)
                found += [
                    f"{name}.{column.name}={value}" for value in values.filter(~is_known).unique().sort()
                ]
                frame = frame.with_columns(pl.when(is_known).then(values).alias(column.name))
        if frame.height and "participant" not in frame:  # another column may name several people
            frame = Source({name: frame}, timezone).frames[name]
        frames[name] = frame.with_columns(participant=pl.lit(participant)) if frame.height else frame
    return frames, [f"Unknown categories, read as missing: {listed(found)}."] if found else []


def as_feature_rows(rows: Any, features: list[str], zone: str | None) -> tuple[pl.DataFrame, list[str]]:
    """A caller's rows as keys and numbers, and the names of the numbers."""
    if isinstance(rows, pl.LazyFrame):
        rows = rows.collect()
    elif hasattr(rows, "keys") and not hasattr(rows, "columns"):  # a dict, or one row of a pandas frame
        rows = [dict(rows)]
    frame = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    if frame.is_empty():
        raise MdfError("There are no rows to classify. Give at least one.")
    columns: dict[str, pl.Series] = {}
    for column in frame:
        name = column_name(column.name)
        if name in columns:
            raise MdfError(f"Two columns are both read as {name!r}. Drop one.")
        if name == "time":
            times = read_table(
                column.to_frame(name), [EVENT_TIME], conventions=Conventions(zone), strict=True
            )
            if times.rows.height < frame.height:
                raise MdfError("Some rows have no time. Give every row one, or none.")
            columns[name] = times.rows[name]
        elif name in features and column.dtype.is_nested():
            raise MdfError(
                f"The feature {name!r} takes one number a row. Give several rows as a list or frame."
            )
        elif name in (*KEYS, "label") or column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            columns[name] = column
        elif name in features:
            columns[name] = _numbers(column.cast(pl.String))
        else:
            columns |= _categories(name, column.cast(pl.String), features)
    names = [name for name in columns if name not in (*KEYS, "label") and not name.startswith(LABEL_PREFIX)]
    return pl.DataFrame(columns), names


def _numbers(text: pl.Series) -> pl.Series:
    numbers = text.str.strip_chars().cast(pl.Float64, strict=False)
    if len(bad := text.filter(numbers.is_null() & (text.str.strip_chars() != ""))):
        raise MdfError(f"The feature {text.name!r} takes numbers, not {bad[0]!r}.")
    return numbers


def _categories(name: str, text: pl.Series, features: list[str]) -> dict[str, pl.Series]:
    """A column for each of the model's categories of `name`, and for each other value that occurs."""
    known = [feature for feature in features if feature.startswith(f"{name}_")]
    if not known:
        return {name: text}
    spelled = {value: f"{name}_{column_name(value)}" for value in text.drop_nulls().unique().sort()}
    return {category: text.replace(spelled) == category for category in (*known, *spelled.values())}
