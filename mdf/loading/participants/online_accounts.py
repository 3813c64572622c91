"""Matching the people in online data to participants, so that the order of imports does not matter.

Someone who is not a participant is an outsider, and is stored under a pseudonym of their account or code.
"""

import polars as pl

from mdf.privacy.pseudonyms import Pseudonyms
from mdf.schema.online import OUTSIDER, is_outsider
from mdf.study.reader import StudyReader
from mdf.study.writing.editing import traced_batches
from mdf.study.writing.writer import Writer

TIE_TABLES = ("friendships", "reactions")  # these name a second person in `other`
ONLINE_TABLES = (*TIE_TABLES, "posts", "page_likes")  # in these, `participant` may be given as an account


def known_codes(study: StudyReader) -> list[str]:
    """Everyone who has data or is enrolled."""
    return sorted({*study.participants, *study.stored("participants").collect()["participant"]})


def as_outsiders(values: pl.Series, pseudonyms: Pseudonyms) -> pl.Series:
    """The pseudonyms under which these accounts or codes would be stored as outsiders."""
    return OUTSIDER + pseudonyms.of(values, "account", keep_placeholders=True)


def aliases(study: StudyReader, pseudonyms: Pseudonyms, codes: list[str]) -> dict[str, str]:
    """A map from outsider pseudonyms to the participants whose accounts or `codes` they stand for.

    A pseudonym that could stand for several participants is left out.
    """
    former = study.manifest.former_codes
    names = pl.Series([*codes, *former], dtype=pl.String)
    by_code = pl.DataFrame({"alias": as_outsiders(names, pseudonyms), "participant": names.replace(former)})
    by_account = study.stored("roster").select(alias=OUTSIDER + pl.col("account"), participant="participant")
    found: dict[str, str] = {}
    for claims in (by_account.collect(), by_code):
        found |= claims.drop_nulls().unique().filter(pl.col("alias").is_unique()).rows()
    return found


def online_aliases(study: StudyReader, pseudonyms: Pseudonyms) -> dict[str, str]:
    """`aliases` for everyone, if the study has online data."""
    return aliases(study, pseudonyms, known_codes(study)) if set(ONLINE_TABLES) & set(study.tables) else {}


def recognise_newcomers(writer: Writer, pseudonyms: Pseudonyms) -> None:
    """Give their code to those who were stored as outsiders, and have since joined or gained an account."""
    if not (tables := [table for table in TIE_TABLES if table in writer.tables]):
        return
    known, other = aliases(writer, pseudonyms, known_codes(writer)), pl.col("other")
    for table in tables:
        for name, owners, stored in traced_batches(writer, table):
            rows = stored.collect()
            is_known = (is_outsider(other) & other.is_in(list(known))).fill_null(False)
            if (recognised := rows.filter(is_known)).height:
                recognised = recognised.with_columns(other.replace(known))
                if table == "friendships":
                    recognised = recognised.filter(other != pl.col("participant"))
                writer.replace(name, rows.filter(~is_known), owners)
                writer.append(name, recognised)
