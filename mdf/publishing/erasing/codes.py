"""A withdrawing participant's codes: the present one, and those from before the roster renamed them."""

from contextlib import suppress

import polars as pl

from mdf._utils.errors import MdfError, unknown
from mdf.loading.participants import withdrawn_phones
from mdf.loading.participants.online_accounts import as_outsiders
from mdf.privacy.key import key_path, read_key
from mdf.privacy.pseudonyms import Pseudonyms
from mdf.schema import Privacy
from mdf.schema.online import OUTSIDER
from mdf.study.storage.manifest import DROPPED_LINES
from mdf.study.writing.writer import Writer


def present_code(writer: Writer, code: str) -> str:
    """The code that someone has now, given one that imports may still use for them."""
    return writer.manifest.former_codes.get(code, code)


def require_named(writer: Writer, participant: str) -> None:
    """Refuse an unknown code. Someone with no rows is known if the roster or another's row names them."""
    found = (
        writer.stored(table.name).select(pl.col(column.name).unique().drop_nulls()).collect().to_series()
        for table in map(writer.schema, writer.tables)
        for column in table.columns
        if column.privacy is Privacy.PARTICIPANT
    )
    known = set[str]().union(*found, *writer.releases.values(), *writer.models.values())
    known |= set(writer.stored(DROPPED_LINES).collect()["participant"])
    if present := writer.manifest.replaced_codes.get(participant):
        raise MdfError(f"The roster now has {present!r} in place of {participant!r}. Withdraw that code.")
    if participant not in known:
        raise unknown("participant", participant, known)


def keep_out_codes(writer: Writer, participant: str) -> Pseudonyms | None:
    """Keep out their codes and their posts. Returns the study's pseudonyms if the key is at hand."""
    codes = [participant, *_pop_codes_of(participant, writer.manifest.former_codes)]
    replaced = _pop_codes_of(participant, writer.manifest.replaced_codes)
    withdrawn_phones.record_replaced_codes(writer, participant, replaced)
    posts = writer.stored("posts", [participant]).select(pl.col("post").unique().drop_nulls()).collect()
    for value in (*codes, *posts["post"]):
        writer.keep_out(value)
    with suppress(MdfError):
        pseudonyms = Pseudonyms(read_key(key_path(writer.path), writer))
        # Someone who has no data of their own is stored as an outsider in others' online ties.
        for alias in as_outsiders(pl.Series(codes), pseudonyms):
            writer.keep_out(alias.removeprefix(OUTSIDER))
        return pseudonyms
    return None


def codes_of_their_rows(writer: Writer, participant: str) -> set[str]:
    """Every code under which their rows have been stored, and so may be in a model or a release."""
    return {participant, *writer.manifest.earlier_codes.get(participant, [])}


def forget_codes(writer: Writer, participant: str) -> None:
    """Take their codes out of the study's records of earlier codes, models and releases.

    A code stays if it is someone else's now, or if someone else's rows were once stored under it.
    """
    manifest, codes = writer.manifest, codes_of_their_rows(writer, participant)
    listed = writer.stored("roster").select("participant").collect().to_series()
    in_use = {*writer.participants_with_files(), *listed}
    for code in {participant} | (codes - in_use):
        manifest.earlier_codes.pop(code, None)
    # The records that list this code hold those people's rows too, so they list them in its place.
    heirs = {code for code, earlier in manifest.earlier_codes.items() if participant in earlier}
    for code in heirs:
        manifest.earlier_codes[code].remove(participant)
    gone = codes - in_use - {code for earlier in manifest.earlier_codes.values() for code in earlier}
    for records in (manifest.models, manifest.releases):
        for path, people in records.items():
            added = heirs if participant in people else set()
            records[path] = sorted((set(people) | added) - gone)


def _pop_codes_of(participant: str, present_codes: dict[str, str]) -> list[str]:
    """Remove and return the old codes that lead to this participant."""
    theirs = [code for code, present in present_codes.items() if present == participant]
    for code in theirs:
        del present_codes[code]
    return theirs
