"""Deriving who was seen or called, by matching addresses and numbers to the hardware logs and the roster."""

from typing import Any

import polars as pl

from mdf._utils.batching import SMALL_BATCH_ROWS
from mdf.study.reader import StudyReader
from mdf.study.writing.writer import Writer

ADDRESSES = ["bluetooth_address", "wifi_p2p_address"]
SCANS = {"bluetooth_scans": "bluetooth", "wifi_p2p_scans": "wifi_p2p"}


def claims(study: StudyReader, columns: list[str]) -> pl.DataFrame:
    """Who (`other`) held each `identifier` in these columns, from `first` to `last`; null is unbounded."""
    logged = (
        study.table("hardware")
        .unpivot(
            [c for c in columns if c in study.schema("hardware")],
            index=["participant", "time"],
            value_name="identifier",
        )
        .group_by("identifier", "participant")
        .agg(first=pl.col("time").min(), last=pl.col("time").max())
    )
    listed = (
        study.table("roster")
        .unpivot(
            [c for c in columns if c in study.schema("roster")],
            index=["participant", "start", "end"],
            value_name="identifier",
        )
        .select("identifier", "participant", first="start", last="end")
    )
    held = pl.concat([logged, listed]).drop_nulls("identifier").rename({"participant": "other"}).collect()
    # AWARE logs the other party of a call as a hash of their number.
    numbers = study.manifest.numbers
    pairs = [(number, hashed) for number in numbers for hashed in numbers[number]["hashes"]]
    hashes = pl.DataFrame(pairs, {"identifier": pl.String, "hashed": pl.String}, orient="row")
    by_hash = held.join(hashes, on="identifier").with_columns(identifier="hashed").drop("hashed")
    return pl.concat([held, by_hash])


def owners(rows: pl.DataFrame, column: str, claims: pl.DataFrame) -> pl.Series:
    """The participant behind each identifier. One that several report goes to its holder at the time."""
    contested = pl.col("other").n_unique().over("identifier") > 1
    certain = claims.filter(~contested).unique("identifier")
    found = rows[column].replace_strict(certain["identifier"], certain["other"], default=None)
    found = found.cast(pl.String).alias("other")
    if (shared := claims.filter(contested)).is_empty():
        return found
    at_the_time = (
        rows.select("time", identifier=column)
        .with_row_index()
        .join(shared, on="identifier")
        .filter(pl.col("time").is_between(pl.coalesce("first", "time"), pl.coalesce("last", "time")))
        .unique(["index", "other"])
        .filter(pl.col("index").is_unique())
    )
    return found.scatter(at_the_time["index"], at_the_time["other"])


def build_contacts(writer: Writer, settings: dict[str, Any]) -> None:
    """Derive `contacts` from the scans that saw another participant's phone."""
    known = claims(writer, ADDRESSES)
    if known.is_empty():
        return
    is_known = pl.col("address").is_in(known["identifier"].implode())
    for participants in writer.batches(*SCANS, rows=SMALL_BATCH_ROWS):
        scans = [
            writer.table(table, participants).filter(is_known).with_columns(source=pl.lit(source))
            for table, source in SCANS.items()
        ]
        seen = pl.concat(scans, how="diagonal").collect()
        contacts = seen.with_columns(owners(seen, "address", known)).filter(
            pl.col("other") != pl.col("participant")
        )
        writer.replace("contacts", contacts, participants, derived=True)


def build_callers(writer: Writer, settings: dict[str, Any]) -> None:
    """Fill in `other` in the calls and messages whose number is another participant's."""
    known = claims(writer, ["number"])
    for table in ("calls", "sms"):
        for participants in writer.batches(table, rows=SMALL_BATCH_ROWS):
            rows = writer.traced(table, participants).collect()
            owner = pl.lit(owners(rows, "number", known))
            other = (
                pl.when(pl.col("number").is_null())
                .then("other")
                .when(owner != pl.col("participant"))
                .then(owner)
            )
            changed = rows.filter(other.ne_missing(pl.col("other")))["participant"].unique().to_list()
            if changed:
                resolved = rows.with_columns(other=other).filter(pl.col("participant").is_in(changed))
                writer.replace(table, resolved, changed)
