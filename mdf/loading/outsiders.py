"""Telling participants from outsiders in online data, so that the order of imports does not matter."""

import polars as pl

from mdf.privacy.pseudonyms import Pseudonyms
from mdf.schema.online import OUTSIDER, is_outsider
from mdf.study.study import Study
from mdf.study.writer import Writer

TABLES = ("friendships", "reactions")


def known_codes(study: Study) -> list[str]:
    """Everyone who has data or is enrolled."""
    return sorted({*study.participants, *study.stored("participants").collect()["participant"]})


def as_outsiders(values: pl.Series, pseudonyms: Pseudonyms) -> pl.Series:
    return OUTSIDER + pseudonyms.of(values, "account", keep_placeholders=True)


def aliases(study: Study, pseudonyms: Pseudonyms, codes: list[str]) -> dict[str, str]:
    """The outsider pseudonyms that in fact stand for one participant: their accounts, and their code."""
    names = pl.Series(codes, dtype=pl.String)
    by_code = pl.DataFrame({"alias": as_outsiders(names, pseudonyms), "participant": names})
    by_account = study.stored("roster").select(alias=OUTSIDER + pl.col("account"), participant="participant")
    found: dict[str, str] = {}
    for claims in (by_account.collect(), by_code):
        found |= claims.drop_nulls().unique().filter(pl.col("alias").is_unique()).rows()
    return found


def recognise_newcomers(writer: Writer, pseudonyms: Pseudonyms) -> None:
    """Give their code to those who were stored as outsiders, and have since joined or gained an account."""
    if not (tables := [table for table in TABLES if table in writer.tables]):
        return
    known, other = aliases(writer, pseudonyms, known_codes(writer)), pl.col("other")
    for table in tables:
        affected = writer.stored(table).filter(is_outsider(other), other.is_in(list(known)))
        if people := affected.select(pl.col("participant").unique()).collect().to_series().to_list():
            rows = writer.stored(table, people).with_columns(other.replace(known))
            if table == "friendships":
                rows = rows.filter(other != pl.col("participant"))
            writer.replace(table, rows.unique(maintain_order=True).collect(), people)
