"""Frappe (Baltrunas, Church, Karatzoglou and Oliver, 2015): app uses by context, with no times."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.batch import Batch, Origin, Skipped
from mdf.readers.contract import Format, ReadOptions
from mdf.readers.csv.parser import Conventions
from mdf.readers.csv.table import read_table
from mdf.schema.apps import APP_SAMPLES

# `cost` describes the app and not the context, so it is not among them.
SYNONYMS = {
    "participant": ("user",),
    "app": ("item",),
    "count": ("cnt",),
    "part_of_day": ("daytime",),
    "day_of_week": ("weekday",),
    "day_type": ("isweekend",),
    "label": ("homework",),
    "weather": (),
    "country": (),
    "city": (),
}
_WORDS = ("part_of_day", "day_of_week", "day_type", "label", "weather")


def read(paths: list[Path], options: ReadOptions) -> Iterator[Batch | Skipped]:
    """`frappe.csv` as `app_samples`, with categories from a `meta.csv` that is named or beside it."""
    files = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    logs = [file for file in files if not _is_meta(file)]
    if not logs:
        raise MdfError(f"{paths[0]} has no frappe.csv. Name that file, or the folder that holds it.")
    for log in logs:
        parsed = read_table(
            log,
            [APP_SAMPLES[name] for name in SYNONYMS],
            mapping=options.columns,
            conventions=Conventions(options=("--column",)),
            synonyms=SYNONYMS,
        )
        rows = _with_whole_ids(parsed.rows).with_columns(
            pl.col(name).str.to_lowercase() for name in _WORDS if name in parsed.rows
        )
        rows = rows.with_columns(
            _null_if_unknown(name) for name in (*_WORDS, "country", "city") if name in rows
        )
        if meta := next(filter(_is_meta, [*files, *_files_in(log.parent)]), None):
            columns = [APP_SAMPLES["app"], replace(APP_SAMPLES["category"], required=True)]
            categories = _with_whole_ids(read_table(meta, columns, synonyms=SYNONYMS).rows)
            if broken := categories["_reason"].count():
                yield Skipped(Origin(meta.name), "lines with no readable item and category", broken)
            categories = categories.filter(pl.col("_reason").is_null()).select(
                "app", _null_if_unknown("category")
            )
            rows = rows.join(
                categories.unique("app", keep="first"), on="app", how="left", maintain_order="left"
            )
        yield Batch(
            APP_SAMPLES,
            rows,
            [Origin(parsed.name, path=log)],
            keep_repeats=True,
            nulled=sum(parsed.nulled.values()),
        )


def _files_in(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.iterdir()
        if file.name.lower().startswith(("frappe.csv", "frappe.tsv", "meta.csv", "meta.tsv"))
    )


def _is_meta(file: Path) -> bool:
    return file.name.lower().startswith("meta.")


def _with_whole_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Ids are whole numbers, which pandas saves as 7.0 once a column has a gap."""
    return rows.with_columns(pl.col("^(participant|app|city)$").str.replace(r"^(\d+)\.0$", "$1"))


def _null_if_unknown(name: str) -> pl.Expr:
    return pl.when(
        ~pl.col(name).str.to_lowercase().is_in(["unknown", "0"] if name == "city" else ["unknown"])
    ).then(name)


FORMAT = Format(read)
