"""Comparing an import with the stored rows: refusing contradictions, and recognising a study's own export."""

import polars as pl

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.loading.loader import Loader
from mdf.loading.quality.precedence import ROSTER_SOURCE, UNKEYED, Precedence, key_of
from mdf.loading.summary import describe_names
from mdf.privacy.pseudonyms import SHAPE
from mdf.privacy.withdrawn import WITHDRAWN, names_withdrawn
from mdf.schema import Privacy, Table
from mdf.schema.online import is_outsider
from mdf.study.provenance import LINE, SOURCE
from mdf.study.reader import StudyReader
from mdf.study.sources import Source
from mdf.study.storage.parts import parts_of_rows


def refuse_conflicts(loader: Loader, table: Table, source: Source, new: pl.DataFrame) -> None:
    """Raise MdfError if `new` and stored rows are about one thing, and each lacks the other's values."""
    writer, key = loader.writer, key_of(table)
    touched, _ = parts_of_rows(table, new)
    files = [(owner, part) for owner, part in touched if part in writer.parts_of(table.name, owner)]
    if not files or not key or table.name in UNKEYED:
        return
    sources = loader.catalog.by_number()
    precedence = Precedence(table, sources, writer.sets)
    new = precedence.comparable(table.conform(new).with_columns(new[LINE]))
    stored = precedence.comparable(writer.traced_parts(table.name, files).collect())
    stored = stored.join(new, on=key, how="semi", nulls_equal=True)
    for columns, numbers in precedence.sources_by_columns(stored).items():
        if not (shared := [name for name in source.columns if name in columns]):
            continue
        compared, earlier = [*key, *shared], stored.filter(pl.col(SOURCE).is_in(numbers))
        if table.name == "participants":  # the roster lists people whose group it does not know
            earlier = earlier.drop_nulls("group")
        only_new = new.join(stored, on=compared, how="anti", nulls_equal=True)
        only_earlier = earlier.join(new, on=compared, how="anti", nulls_equal=True)
        conflicts = only_new.join(only_earlier, on=key, nulls_equal=True, suffix="_stored").sort(LINE)
        if conflicts.height:
            first = conflicts.row(0, named=True)
            differing = [name for name in shared if first[name] != first[f"{name}_stored"]]
            names = {_name_of(number, sources) for number in writer.sets.members(first[SOURCE])}
            raise MdfError(
                f"{source.name}, line {first[LINE]}: the study's {table.name!r} has another "
                f"{', '.join(differing)} for {_about(table, first)}, from {describe_names(names)}. "
                f"This is so for {counted(conflicts[LINE].n_unique(), 'line')} at least. Nothing was stored. "
                f"Give {conflict_option('replace')} if this file corrects those rows, or "
                f"{conflict_option('add')} to keep both."
            )


def conflict_option(choice: str) -> str:
    """What the user types to `replace` the stored rows, or to `add` to them."""
    return spelt(f"--{choice}", f'on_conflict="{choice}"')


def _name_of(number: int, sources: dict[int, Source]) -> str:
    if number in sources:
        return sources[number].name
    return "the roster" if number == ROSTER_SOURCE else "an earlier import"


def _about(table: Table, row: dict[str, object]) -> str:
    who = repr(row["participant"]) if "participant" in row else "the same item"
    when = row.get(table.time_column or "")
    return f"{who} at {when:%Y-%m-%d %H:%M:%S} UTC" if when else who


def mark_exported(study: StudyReader, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with `_is_stored` on those that the study already has, as derived rows or as pseudonyms.

    Merging would miss both kinds. It sees only source rows, and a pseudonym is keyed again on its way in.
    """
    rows = rows.with_columns(_is_stored=False)
    if table.name not in study.tables or "participant" not in rows:
        return rows
    keyed = [
        column.name
        for column in table.columns
        if column.privacy is Privacy.IDENTIFIER and column.name in rows
    ]
    tests = [pl.col(name).cast(pl.String).str.contains(SHAPE) for name in keyed]
    if "other" in rows and table["other"].privacy is Privacy.PARTICIPANT:
        tests.append(is_outsider(pl.col("other")))
    has_pseudonym = pl.any_horizontal(False, *tests)
    is_keyed = rows.select(has_pseudonym.any()).item()
    if not (is_keyed or study.has_rows(table.name, derived=True)):
        return rows

    people = rows["participant"].drop_nulls().unique().to_list()
    candidates = [study.stored(table.name, people, derived=True)]
    if is_keyed:
        candidates.append(study.stored(table.name, people, derived=False).filter(has_pseudonym))
    given = table.conform(rows).with_row_index("_row").lazy()
    stored = pl.concat(candidates)
    if (time := table.time_column) and table[time].required and rows[time].count():
        stored = stored.filter(pl.col(time).is_between(rows[time].min(), rows[time].max()))
    found = given.join(stored, on=table.names, how="semi", nulls_equal=True).select("_row").collect()
    # An export from before a withdrawal would bring that person's sightings back, as a bystander's.
    names_them = pl.any_horizontal(False, *(names_withdrawn(study, table, rows, name) for name in keyed))
    return rows.with_columns(
        pl.coalesce("_reason", pl.when(names_them).then(pl.lit(WITHDRAWN))),
        _is_stored=pl.int_range(pl.len(), dtype=pl.UInt32).is_in(found["_row"].implode()),
    )
