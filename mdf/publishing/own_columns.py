"""Auditing the columns that researchers added to a release, which a single value does not give away."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl

from mdf._utils.batching import up_to
from mdf.publishing.contents import VALUES_AT_ONCE
from mdf.publishing.dates import Sample, time_span
from mdf.publishing.documents import files_in
from mdf.publishing.free_text import free_text
from mdf.publishing.policy import Policy, is_own_text, read_policy
from mdf.publishing.scanning import READ_ERRORS, Counts, read_unvouched
from mdf.schema import TABLES, Column, Privacy, Table
from mdf.study.provenance import PROVENANCE
from mdf.study.study import Study


def telling_columns(release: Study, sound: Collection[str]) -> Counts:
    """True dates that are written as numbers, and rare free text. `sound` names the unaltered files."""
    policy, found = read_policy(release.release_record["policy"]), Counter[tuple[str, str]]()
    by_table: dict[str, dict[str, Path]] = {}
    for name, path in files_in(release.path).items():
        if name.endswith(".parquet"):
            by_table.setdefault(name.partition("/")[0], {})[name] = path
    for name, files in by_table.items():
        is_altered = not files.keys() <= set(sound)
        if name in TABLES and not is_altered:
            continue
        # The release compared these columns with the true dates, which is surer than an audit can be.
        is_vetted = "left_out" in release.manifest.release and not is_altered
        with suppress(*READ_ERRORS):  # the scan names such a file
            rows = pl.concat(_readable(files, sound), how="diagonal_relaxed")
            table = _as_found(release, name, rows.collect_schema())
            if policy.shift_times:
                found += _dates(table, rows, time_span(release), is_vetted)
            found += _free_text(table, rows, policy, is_vetted)
    return found


def _readable(files: dict[str, Path], sound: Collection[str]) -> Iterator[pl.LazyFrame]:
    for name, path in files.items():
        with suppress(*READ_ERRORS):
            yield pl.scan_parquet(path, glob=False) if name in sound else read_unvouched(path).lazy()


def _as_found(release: Study, name: str, schema: pl.Schema) -> Table:
    """The measures in a table's files that are not mdf's own. A column that is not declared counts as one."""
    declared = release.schema(name) if name in (*TABLES, *release.own_tables) else Table("stray", "", ())
    measures = [
        Column(column, "string" if dtype == pl.String else "float", Privacy.MEASURE)
        for column, dtype in schema.items()
        if (dtype == pl.String or dtype.is_numeric()) and column != "participant" and column not in PROVENANCE
        if column not in declared or (name not in TABLES and declared[column].privacy is Privacy.MEASURE)
    ]
    return Table(declared.name, "", tuple(measures))


def _dates(table: Table, rows: pl.LazyFrame, span: tuple[int, int] | None, is_vetted: bool) -> Counts:
    times = rows.select(pl.selectors.datetime().dt.epoch("ms")).collect().get_columns()
    height, found = rows.select(pl.len()).collect().item(), Counter[tuple[str, str]]()
    for names in up_to(VALUES_AT_ONCE, table.names, lambda _: height):
        for values in rows.select(names).collect():
            samples = [Sample(values, time) for time in times] or [Sample(values, None)]
            if any(one.holds_dates(span) or (not is_vetted and one.may_hold_dates()) for one in samples):
                found[f"{table.name}.{values.name}", "true date"] = values.drop_nulls().n_unique()
    return found


def _free_text(table: Table, rows: pl.LazyFrame, policy: Policy, is_vetted: bool) -> Counts:
    columns = [column for column in table.columns if is_own_text(table, column)]
    if not columns:
        return Counter()
    holder = pl.col("participant") if "participant" in rows.collect_schema() else pl.lit(None, pl.String)
    held = pl.concat(
        rows.select(column=pl.lit(c.name), value=c.name, holder=holder).drop_nulls("value").unique()
        for c in columns
    )
    # One of those who gave an answer may have lost that row to a clock change.
    rare = free_text(held.collect(), policy.min_app_participants - is_vetted)
    names = (name for name in rare["column"] if not policy.keeps(table, table[name]))
    return Counter((f"{table.name}.{name}", "rare free text") for name in names)
