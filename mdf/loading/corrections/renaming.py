"""Following a participant whose code was changed in the roster.

The manifest has three records of old codes:
    replaced_codes: The roster seems to have renamed them, and no imported row has had them so far.
    former_codes: The user confirmed the rename, so they stand for the new code in all later imports.
    earlier_codes: For each present code, those under which releases and models may hold its rows.
"""

from collections import Counter

import polars as pl

from mdf._utils.errors import MdfError
from mdf.loading.loader import Loader
from mdf.loading.participants.roster import IDENTIFIERS
from mdf.loading.summary import describe_rows
from mdf.schema import Privacy, Table
from mdf.study.storage.manifest import UNLISTED, Manifest
from mdf.study.writing.editing import data_tables, rewrite, traced_batches
from mdf.study.writing.merge import as_logged


def find_renamed(
    manifest: Manifest, old: pl.DataFrame, new: pl.DataFrame, in_use: set[str]
) -> dict[str, str]:
    """The codes that have left the roster, each with the one new code that has their installs or numbers.

    A code that is `in_use` belongs to somebody else already.
    """
    links = _identifiers(old).join(_identifiers(new), on="identifier", suffix="_now")
    pairs = (
        links.select("participant", "participant_now")
        .unique()
        .filter(~pl.col("participant").is_in(new["participant"].implode()))
        .filter(~pl.col("participant_now").is_in([*old["participant"], *in_use]))
        .filter(pl.col("participant").is_unique())
    )
    renamed = dict(pairs.sort("participant").rows())
    for code in sorted(manifest.former_codes.keys() & set(new["participant"])):
        if renamed.get(present := manifest.former_codes[code]) != code:
            raise MdfError(
                f"The roster lists {code!r}, which was the code of {present!r} until it was renamed, and "
                "still stands for them in imported files. Give this participant another code."
            )
    return renamed


def replace_codes(loader: Loader, renamed: dict[str, str], listed: set[str]) -> None:
    """Record the codes that were `renamed`, and change the stored rows. The roster now has those `listed`."""
    manifest = loader.writer.manifest
    former = {code: renamed.get(present, present) for code, present in manifest.former_codes.items()}
    manifest.former_codes = {code: present for code, present in former.items() if code != present}
    replaced = {
        code: renamed.get(present, present) for code, present in manifest.replaced_codes.items()
    } | renamed
    manifest.replaced_codes = {code: present for code, present in replaced.items() if code not in listed}
    note_earlier_codes(manifest, list(renamed.items()))
    if renamed:
        _rename(loader, data_tables(loader.writer))


def follow_replaced_codes(loader: Loader) -> None:
    """Rename the rows of files that were loaded after a rename, and still have the old code."""
    if loader.writer.manifest.replaced_codes:
        _rename(loader, sorted(loader.changed_owners().keys() & set(data_tables(loader.writer))))


def _rename(loader: Loader, tables: list[str]) -> None:
    """Give the new codes to the rows that name replaced ones. Those of installs have been moved already."""
    writer, manifest = loader.writer, loader.writer.manifest
    renamed = manifest.replaced_codes
    counts: Counter[str] = Counter()
    found: set[str] = set()
    for table in map(writer.schema, tables):
        columns = [column.name for column in table.columns if column.privacy is Privacy.PARTICIPANT]
        people = list(renamed) if columns == ["participant"] else None
        names_them = pl.any_horizontal(False, *(pl.col(name).is_in(list(renamed)) for name in columns))
        for name, owners, stored in traced_batches(writer, table.name, people) if columns else ():
            if not name.startswith(UNLISTED) and _has_any(table, stored, names_them):
                rows = stored.with_columns(as_logged(table)).collect()
                theirs = rows.filter(names_them)
                found |= renamed.keys() & set(theirs.select(columns).unpivot()["value"])
                changed = theirs.with_columns(pl.col(columns).replace(renamed))
                rewrite(writer, name, owners, rows.filter(~names_them.fill_null(False)), changed)
                counts[table.name] += theirs.height

    manifest.former_codes |= {code: renamed[code] for code in found}
    manifest.replaced_codes = {code: present for code, present in renamed.items() if code not in found}
    for source in loader.catalog.sources:
        source.gaps = [
            gap._replace(participant=renamed.get(gap.participant or "", gap.participant))
            for gap in source.gaps
        ]
    if found:
        loader.is_correcting = True
        # The roster cannot tell a new code from a phone that was somebody else's all along.
        changes = ", ".join(f"{code!r} to {renamed[code]!r}" for code in sorted(found))
        loader.to_confirm.append(
            f"The roster seems to rename {changes}. This gives the new code to {describe_rows(counts)} that "
            "were imported under the old one. If these are different people, keep a line for each in the "
            "roster."
        )


def note_earlier_codes(manifest: Manifest, moves: list[tuple[str, str]]) -> None:
    """Record that rows went from one code to another, since releases and models hold the earlier one."""
    known = dict(manifest.earlier_codes)
    for former, present in moves:
        codes = {*manifest.earlier_codes.get(present, []), former, *known.get(former, [])}
        manifest.earlier_codes[present] = sorted(codes - {present})


def _has_any(table: Table, rows: pl.LazyFrame, condition: pl.Expr) -> bool:
    matching = rows.with_columns(as_logged(table)).filter(condition)
    return not matching.select(table.names[0]).head(1).collect().is_empty()


def _identifiers(roster: pl.DataFrame) -> pl.DataFrame:
    return roster.unpivot(list(IDENTIFIERS), index="participant", value_name="identifier").drop_nulls(
        "identifier"
    )
