"""Frappe (Baltrunas, Church, Karatzoglou and Oliver, 2015): app uses by context, with no times."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError
from mdf.readers.batch import Batch, Origin, ReadOptions, Skipped
from mdf.readers.tabular import Conventions, read_table
from mdf.schema.app_samples import APP_SAMPLES

# `cost` describes the app and not the context, so it is not among them.
THEIRS = {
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
        sheet = read_table(
            log,
            [APP_SAMPLES[name] for name in THEIRS],
            mapping=options.columns,
            conventions=Conventions(options=("--column",)),
            synonyms=THEIRS,
        )
        rows = _whole(sheet.rows).with_columns(
            pl.col(n).str.to_lowercase() for n in _WORDS if n in sheet.rows
        )
        rows = rows.with_columns(_known(name) for name in (*_WORDS, "country", "city") if name in rows)
        if meta := next(filter(_is_meta, [*files, *_files_in(log.parent)]), None):
            columns = [APP_SAMPLES["app"], replace(APP_SAMPLES["category"], required=True)]
            filed = _whole(read_table(meta, columns, synonyms=THEIRS).rows)
            if broken := filed["_reason"].count():
                yield Skipped(Origin(meta.name), "lines with no readable item and category", broken)
            filed = filed.filter(pl.col("_reason").is_null()).select("app", _known("category"))
            rows = rows.join(filed.unique("app", keep="first"), on="app", how="left", maintain_order="left")
        yield Batch(
            APP_SAMPLES,
            rows,
            [Origin(sheet.name, path=log)],
            keep_repeats=True,
            nulled=sum(sheet.nulled.values()),
        )


def _files_in(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.iterdir()
        if file.name.lower().startswith(("frappe.csv", "frappe.tsv", "meta.csv", "meta.tsv"))
    )


def _is_meta(file: Path) -> bool:
    return file.name.lower().startswith("meta.")


def _whole(rows: pl.DataFrame) -> pl.DataFrame:
    """Ids are whole numbers, which pandas saves as 7.0 once a column has a gap."""
    return rows.with_columns(pl.col("^(participant|app|city)$").str.replace(r"^(\d+)\.0$", "$1"))


def _known(name: str) -> pl.Expr:
    return pl.when(
        ~pl.col(name).str.to_lowercase().is_in(["unknown", "0"] if name == "city" else ["unknown"])
    ).then(name)
