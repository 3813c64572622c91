"""A study's labelled samples, and which of their columns a model may see."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import polars as pl

from mdf.errors import MdfError, unknown
from mdf.readers.mdf_context import TABLE
from mdf.study.study import Study

KEYS = ("row", "participant", "time")
LABEL_SOURCES = ("place_type_*", "latitude", "longitude")  # MDF's labels are worked out from location


def labelled_samples(study: Study) -> tuple[pl.DataFrame, list[str]]:
    """The rows that have a label, each with its position in the table as `row`, and the features' names."""
    if TABLE not in study.tables:
        raise MdfError(
            f"{study.path} has no table {TABLE!r}, which the context task needs. "
            "Add a table of features and labels with `mdf ingest FILE --format mdf-context`."
        )
    table = study.schema(TABLE)
    if "label" not in table:
        raise MdfError(f"The table {TABLE!r} of {study.path} has no column `label`. Load it with one.")
    features = [c.name for c in table.columns if c.kind not in ("string", "time")]
    features = [name for name in features if name not in (*KEYS, "label")]
    keys = [name for name in KEYS[1:] if name in table]
    samples = (
        study.table(TABLE)
        .select(*keys, pl.col("label").cast(pl.String), pl.col(features).cast(pl.Float64).fill_nan(None))
        .with_row_index("row")
        .drop_nulls([*keys, "label"])
        .collect()
    )
    if samples["label"].n_unique() < 2:
        raise MdfError(f"{study.path} has fewer than two context labels to tell apart. Add labelled samples.")
    return samples, features


def matching(features: list[str], patterns: Iterable[str], *, required: bool = False) -> list[str]:
    """The features that any of the patterns names; with `required`, each pattern must name some."""
    found: set[str] = set()
    for pattern in patterns:
        named = {name for name in features if fnmatchcase(name.lower(), pattern.lower())}
        if required and not named:
            raise unknown("feature", pattern, features)
        found |= named
    return [name for name in features if name in found]
