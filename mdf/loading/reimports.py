"""Knowing a study's own export when it is imported again."""

import polars as pl

from mdf.privacy.pseudonyms import SHAPE
from mdf.privacy.withdrawn import WITHDRAWN, names_withdrawn
from mdf.schema import Privacy, Table
from mdf.schema.online import is_outsider
from mdf.study.study import Study


def mark_exported(study: Study, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with `_held` on those that the study already has, as derived rows or under these pseudonyms.

    Merging would miss both: it sees source rows only, and a pseudonym is keyed again on its way in.
    """
    rows = rows.with_columns(_held=False)
    if table.name not in study.tables or "participant" not in rows:
        return rows
    keyed = [c.name for c in table.columns if c.privacy is Privacy.IDENTIFIER and c.name in rows]
    tests = [pl.col(name).cast(pl.String).str.contains(SHAPE) for name in keyed]
    if "other" in rows and table["other"].privacy is Privacy.PARTICIPANT:
        tests.append(is_outsider(pl.col("other")))
    has_pseudonym = pl.any_horizontal(False, *tests)
    is_keyed = rows.select(has_pseudonym.any()).item()
    if not (is_keyed or study.manifest.listed(table.name, derived=True)):
        return rows

    people = rows["participant"].drop_nulls().unique().to_list()
    held = [study.stored(table.name, people, derived=True)]
    if is_keyed:
        held.append(study.stored(table.name, people, derived=False).filter(has_pseudonym))
    given = table.conform(rows).with_row_index("_row").lazy()
    stored = pl.concat(held)
    if (time := table.time_column) and table[time].required and rows[time].count():
        stored = stored.filter(pl.col(time).is_between(rows[time].min(), rows[time].max()))
    found = given.join(stored, on=table.names, how="semi", nulls_equal=True).select("_row").collect()
    # An export from before a withdrawal would bring that person's sightings back, as a bystander's.
    has_left = pl.any_horizontal(False, *(names_withdrawn(study.manifest, table, rows, n) for n in keyed))
    return rows.with_columns(
        pl.coalesce("_reason", pl.when(has_left).then(pl.lit(WITHDRAWN))),
        _held=pl.int_range(pl.len(), dtype=pl.UInt32).is_in(found["_row"].implode()),
    )
