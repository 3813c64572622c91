"""What a study remembers of participants' own phone numbers, none of which it stores.

AWARE logs the other party of a call as a hash of their number, in whatever spelling the phone showed. To know
a participant there, the manifest keeps the pseudonyms of those hashes under the pseudonym of the number.
"""

import hashlib
import re

import polars as pl

from mdf.privacy.pseudonyms import PHONE_NUMBER, Pseudonyms
from mdf.study.storage.manifest import Manifest, with_held
from mdf.study.writing.writer import Writer

HASHES = ("sha1", "md5", "sha256", "sha512")  # AWARE's choices; the first is its default
INTERNATIONAL, NATIONAL = "international", "national"


def remember_numbers(manifest: Manifest, pseudonyms: Pseudonyms, numbers: pl.Series) -> None:
    """Note the hashes of participants' `numbers`, given in clear, and whether a region completed them."""
    given = numbers.cast(pl.String).unique().drop_nulls().sort()
    kinds = pl.select(kind_of(pl.lit(given))).to_series()
    hashes = [
        (pseudonym, kind, hashlib.new(name, spelling.encode()).hexdigest())
        for text, pseudonym, kind in zip(given, pseudonyms.of(given, "phone"), kinds, strict=True)
        if pseudonym and kind
        for spelling in _spellings(text.strip(), pseudonyms.phone_region)
        for name in HASHES
    ]
    keyed = pseudonyms.of(pl.Series([hashed for _, _, hashed in hashes], dtype=pl.String), "phone")
    for (pseudonym, kind, _), hashed in zip(hashes, keyed, strict=True):
        known = manifest.numbers.setdefault(pseudonym, {"kind": kind, "hashes": []})
        known.update(kind=max(kind, known["kind"]), hashes=sorted({*known["hashes"], hashed}))


def kind_of(values: pl.Expr) -> pl.Expr:
    """For each value, `INTERNATIONAL`, `NATIONAL`, or empty if it is no phone number.

    Of several kinds, the greatest is the one that depends most on a region.
    """
    text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    is_number = text.str.contains(f"^{PHONE_NUMBER}$") & ~text.str.contains(r"^(-\d|0+)$")
    has_country_code = text.str.contains(r"^(tel:)?\+")
    kind = pl.when(has_country_code).then(pl.lit(INTERNATIONAL)).otherwise(pl.lit(NATIONAL))
    return pl.when(is_number).then(kind).otherwise(pl.lit(""))


def depends_on_region(kind: str, before: str | None, after: str | None) -> bool:
    """Whether numbers of this kind get other pseudonyms. With no region, they lose their country code."""
    return kind == NATIONAL or (kind == INTERNATIONAL and None in (before, after))


def _spellings(text: str, region: str | None) -> set[str]:
    """The ways in which a phone might show a number."""
    import phonenumbers
    from phonenumbers import PhoneNumberFormat, format_number

    spellings = {text, re.sub(r"[^\d+]", "", text)}
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return spellings
    full = format_number(number, PhoneNumberFormat.E164)
    national = format_number(number, PhoneNumberFormat.NATIONAL)
    spellings |= {full, full[1:], f"00{full[1:]}", format_number(number, PhoneNumberFormat.INTERNATIONAL)}
    return spellings | {
        national,
        re.sub(r"\D", "", national),
        phonenumbers.national_significant_number(number),
    }


def forget_unclaimed(writer: Writer) -> None:
    """Drop the numbers that neither the roster nor a hardware log has any more."""
    if numbers := writer.manifest.numbers:
        tables = (
            writer.stored(name).select("number").unique()
            for name in (*with_held("roster"), *with_held("hardware"))
        )
        claimed = set(pl.concat(tables).collect()["number"])
        writer.manifest.numbers = {number: known for number, known in numbers.items() if number in claimed}
