"""Recognising the rows of people who withdrew, from digests of their codes and pseudonyms."""

import re
from itertools import combinations_with_replacement

import polars as pl

from mdf.schema import Privacy, Table
from mdf.schema.online import OUTSIDER
from mdf.study.reader import StudyReader
from mdf.study.storage.manifest import ALWAYS

WITHDRAWN = "concerns a withdrawn participant"  # the reason that the ledger gives


def naming_columns(table: Table) -> list[str]:
    """The columns by which a row can concern someone who withdrew."""
    if table.name == "hardware":  # these identifiers are the owner's, even if the phone was once another's
        return ["participant", "device"]
    return [c.name for c in table.columns if c.privacy in (Privacy.PARTICIPANT, Privacy.IDENTIFIER)]


def names_withdrawn(
    study: StudyReader, table: Table, rows: pl.DataFrame, column: str, *, at_any_time: bool = False
) -> pl.Expr:
    """Whether `column` of these pseudonymised rows names someone who withdrew."""
    time = pl.col(table.time_column).dt.epoch("ms") if table.time_column in rows.columns else pl.lit(None)
    always, at_times = [], []
    for value in rows[column].unique().drop_nulls():
        for span in study.withdrawn_spans(value.removeprefix(OUTSIDER)):
            if at_any_time or span == ALWAYS:
                always.append(value)
            else:
                at_times.append((pl.col(column) == value) & time.cast(pl.Int64).is_between(span[0], span[1]))
    return pl.any_horizontal(pl.col(column).is_in(always), *at_times).fill_null(False)


def matches(study: StudyReader, table: Table, rows: pl.DataFrame) -> dict[str, pl.Expr]:
    """`names_withdrawn` for each naming column that `rows` has."""
    return {
        column: names_withdrawn(study, table, rows, column)
        for column in naming_columns(table)
        if column in rows.columns and rows.schema[column] == pl.String
    }


def sort_out(study: StudyReader, table: Table, rows: pl.DataFrame, record: list[str]) -> pl.DataFrame:
    """`rows` with no sighting of a withdrawn person, and with `_withdrawn` on other rows that concern one.

    A scan that saw nothing else stays, as an empty one. The `record` columns tell the source's lines apart:
    a line that is one such sighting among a scan's other lines stays too, as `_withdrawn`.
    """
    naming = matches(study, table, rows)
    sighted = naming.pop(table.item, None) if table.item else None
    rows = rows.with_columns(_withdrawn=pl.any_horizontal(pl.lit(False), *naming.values()))
    if not table.item or sighted is None or not rows.select(sighted.any()).item():
        return rows
    scan = [name for name in ("participant", "time", "device") if name in rows.columns]
    of_the_item = [name for name in table.names if name in rows.columns and name not in scan]
    is_sighted = pl.col("_sighted")
    saw_others = (~is_sighted & pl.col(table.item).is_not_null()).any().over(scan)
    return (
        rows.with_columns(_sighted=sighted)
        .with_columns(_withdrawn=pl.col("_withdrawn") | (is_sighted & saw_others))
        .filter(~is_sighted | (is_sighted.all().over(record) & pl.struct(record).is_first_distinct()))
        .with_columns(pl.when(~is_sighted).then(name).alias(name) for name in of_the_item)
        .drop("_sighted")
    )


def without_their_files(study: StudyReader, ledger: pl.DataFrame) -> pl.DataFrame:
    """Ledger entries in which no imported file is named after someone who withdrew."""
    if not study.has_withdrawals:
        return ledger
    imported = ledger.filter(pl.col("device").is_null())
    names = {*imported["archive"].drop_nulls(), *imported["file"].drop_nulls()}
    unnamed = {name: new for name in names if (new := without_codes(study, name)) != name}
    return ledger.with_columns(pl.col("archive", "file").replace(unnamed))


def without_codes(study: StudyReader, path: str) -> str:
    """A file's name or path, with no folder or word in it that is the code of someone who withdrew."""

    def is_code(text: str) -> bool:
        return any(study.has_withdrawn(form) for form in {text, text.lower(), text.upper(), text.title()})

    *folders, _ = path.split("/")
    for depth, folder in enumerate(folders):
        if is_code(folder):  # the names within go too: GeoLife's are the times of their trips
            return "/".join([*folders[:depth], "withdrawn"])
    for first, last in combinations_with_replacement(re.finditer(r"[^\W_]+", path), 2):
        text = path[first.start() : last.end()]
        # In a file's name, a number is as likely a year or a part.
        if "/" not in text and not text.isdigit() and is_code(text):
            return f"{path[: first.start()]}withdrawn{without_codes(study, path[last.end() :])}"
    return path
