"""Refusing an import that contradicts stored rows."""

import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.loading.dropping import some_of
from mdf.loading.intake import Intake
from mdf.loading.precedence import ROSTER_SOURCE, UNKEYED, Precedence, key_of
from mdf.schema import Table
from mdf.study.parts import places_of
from mdf.study.provenance import LINE, SOURCE
from mdf.study.sources import Source


def refuse_conflicts(loader: Intake, table: Table, source: Source, new: pl.DataFrame) -> None:
    """Raise MdfError if `new` and stored rows are about one thing, and each lacks the other's values."""
    writer, key = loader.writer, key_of(table)
    present = writer.manifest.owners(table.name)
    places = [(owner, part) for owner, part in places_of(table, new)[0] if part in present.get(owner, ())]
    if not places or not key or table.name in UNKEYED:
        return
    sources = loader.register.by_number()
    judge = Precedence(table, sources, writer.sets)
    new = judge.comparable(table.conform(new).with_columns(new[LINE]))
    stored = judge.comparable(writer.traced_parts(table.name, places).collect())
    stored = stored.join(new, on=key, how="semi", nulls_equal=True)
    for columns, numbers in judge.shapes(stored).items():
        if not (shared := [name for name in source.columns if name in columns]):
            continue
        compared, theirs = [*key, *shared], stored.filter(pl.col(SOURCE).is_in(numbers))
        if table.name == "participants":  # the roster lists people whose group it does not know
            theirs = theirs.drop_nulls("group")
        clashes = (
            new.join(stored, on=compared, how="anti", nulls_equal=True)
            .join(
                theirs.join(new, on=compared, how="anti", nulls_equal=True),
                on=key,
                nulls_equal=True,
                suffix="_stored",
            )
            .sort(LINE)
        )
        if clashes.height:
            first = clashes.row(0, named=True)
            differing = [name for name in shared if first[name] != first[f"{name}_stored"]]
            members = writer.sets.members(first[SOURCE])
            names = {
                sources[n].name
                if n in sources
                else "the roster"
                if n == ROSTER_SOURCE
                else "an earlier import"
                for n in members
            }
            raise MdfError(
                f"{source.name}, line {first[LINE]}: the study's {table.name!r} has another "
                f"{', '.join(differing)} for {_about(table, first)}, from {some_of(names)}. This is so for "
                f"{counted(clashes[LINE].n_unique(), 'line')} at least. Nothing was stored. Give --replace "
                "if this file corrects those rows, or --add to keep both (in Python, `on_conflict`)."
            )


def _about(table: Table, row: dict[str, object]) -> str:
    who = repr(row["participant"]) if "participant" in row else "the same item"
    when = row.get(table.time_column or "")
    return f"{who} at {when:%Y-%m-%d %H:%M:%S} UTC" if when else who
