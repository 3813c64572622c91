"""Finding a person in Bluetooth scans when the study has no record of their phone's address.

The Copenhagen format stores each sighting twice: in `contacts` under their code, and in `bluetooth_scans`
under a pseudonym. A researcher's own imports of both tables may do the same.
"""

import polars as pl

from mdf.privacy.pseudonyms import Pseudonyms
from mdf.readers.formats.copenhagen import ADDRESS_PREFIX
from mdf.study.writing.editing import traced_batches
from mdf.study.writing.writer import Writer

SCANS = "bluetooth_scans"
SIGHTING = ["participant", "time", "rssi"]


def erase_paired_sightings(writer: Writer, participant: str, pseudonyms: Pseudonyms | None) -> int:
    """Keep out the address that stands for `participant`, and return how many rows were removed with it.

    A line that was stored from both sides goes whole, and leaves no empty scan. Other sightings are left
    to `erase_withdrawn`.
    """
    if SCANS not in writer.tables:
        return 0
    contacts = writer.stored("contacts", derived=False)
    seen = contacts.filter(other=participant).select(SIGHTING).unique().collect()
    mirrored = contacts.filter(participant=participant).select("time", "rssi", participant="other").collect()
    keyed = _keyed_address(writer, participant, pseudonyms) if pseudonyms and participant.isdigit() else []
    addresses = keyed or _addresses_seen_just_then(writer, seen)
    if len(addresses) == 1:
        writer.keep_out(addresses[0])
    is_two_sided = keyed or seen.join(mirrored, on=SIGHTING, how="anti", nulls_equal=True).is_empty()
    if not (addresses and is_two_sided):
        return 0
    is_theirs = pl.col("address").is_in(addresses).fill_null(False)
    observers = writer.stored(SCANS).filter(is_theirs).select("participant").collect().to_series()
    for name, owners, rows in traced_batches(writer, SCANS, set(observers)):
        writer.replace(name, rows.filter(~is_theirs).collect(), owners)
    return observers.len()


def _keyed_address(writer: Writer, participant: str, pseudonyms: Pseudonyms) -> list[str]:
    """Their Copenhagen pseudonym, if the scans hold it."""
    address = pseudonyms.of(pl.Series([ADDRESS_PREFIX + participant]), "address").item()
    return (
        writer.stored(SCANS).select("address").filter(address=address).head(1).collect()["address"].to_list()
    )


def _addresses_seen_just_then(writer: Writer, seen: pl.DataFrame) -> list[str]:
    """The addresses whose sightings are exactly these. There are several only if nothing tells them apart."""
    if seen.is_empty():
        return []
    scans = writer.stored(SCANS).select(*SIGHTING, "address").drop_nulls("address")
    hits = (
        scans.join(seen.lazy(), on=SIGHTING, how="semi", nulls_equal=True)
        .unique()
        .collect(engine="streaming")
    )
    count = hits.n_unique(SIGHTING)
    always_there = hits.filter(pl.len().over("address") == count)["address"].unique()
    theirs = (
        scans.filter(pl.col("address").is_in(always_there.implode())).unique().collect(engine="streaming")
    )
    return sorted(set(theirs.filter(pl.len().over("address") == count)["address"]))
