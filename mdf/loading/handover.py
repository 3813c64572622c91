"""The phones of people who withdrew, which may be handed on to other participants.

For each such person the manifest keeps, as digests, their installs and what identifies those phones and them.
Each is kept out for ever unless another participant has it too. Then it is kept out except while the roster
gives the phone to someone else or, if it never does, for the time that the withdrawn person had it.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from mdf.loading.ownership import Ownership
from mdf.privacy.numbers import NATIONAL
from mdf.privacy.withdrawn import digest, is_kept_out, keep_out
from mdf.schema import TABLES, Privacy
from mdf.study.identities import claims
from mdf.study.manifest import Manifest
from mdf.study.sources import EVER
from mdf.study.writer import Writer

IDENTIFIERS = sorted(
    {
        c.name
        for name in ("hardware", "roster")
        for c in TABLES[name].columns
        if c.privacy is Privacy.IDENTIFIER
    }
)

Spans = list[list[int]]  # epoch milliseconds, with both ends included


def remember(
    manifest: Manifest, participant: str, rows: pl.DataFrame, are_times_for_installs: bool = True
) -> None:
    """Add to the record of someone who withdrew.

    `rows` has identifier columns, among them `device`, and the `first` and `last` millisecond at which the
    person had them. Either may be null. Unless `are_times_for_installs`, those times hold for the other
    identifiers alone.
    """
    _remember(manifest, digest(manifest, participant), rows, are_times_for_installs)


def _remember(manifest: Manifest, owner: str, rows: pl.DataFrame, are_times_for_installs: bool) -> None:
    record = manifest.withdrawn_phones.setdefault(owner, {"identifiers": {}, "numbers": ""})
    for row in rows.iter_rows(named=True):
        values = [row[name] for name in IDENTIFIERS if row.get(name)]
        if number := row.get("number"):
            known = manifest.numbers.get(number, {"kind": NATIONAL, "hashes": []})
            record["numbers"] = max(record["numbers"], known["kind"])
            values += known["hashes"]
        for value in values:
            entry = record["identifiers"].setdefault(digest(manifest, value), {"devices": [], "spans": []})
            if row["device"]:
                entry["devices"] = sorted({*entry["devices"], digest(manifest, row["device"])})
            is_dated = row["first"] is not None or row["last"] is not None
            if is_dated and (are_times_for_installs or value != row["device"]):
                span = [
                    -EVER if row["first"] is None else row["first"],
                    EVER if row["last"] is None else row["last"],
                ]
                entry["spans"] = joined([*entry["spans"], span])


def remember_late_hardware(manifest: Manifest, rows: pl.DataFrame) -> None:
    """Learn identifiers from `hardware` rows that arrive after their owner withdrew."""
    time, columns = pl.col("time").dt.epoch("ms"), [name for name in IDENTIFIERS if name in rows.columns]
    for device in rows["device"].unique().drop_nulls():
        for owner, entry in _entries(manifest, device).items():
            is_theirs = pl.any_horizontal(False, *(time.is_between(*span) for span in entry.get("dates", [])))
            theirs = rows.filter(is_theirs, device=device).group_by(columns)
            _remember(manifest, owner, theirs.agg(first=time.min(), last=time.max()), False)


def remember_dates(manifest: Manifest, participant: str, lines: pl.DataFrame) -> None:
    """Put on record when the roster gave each install to someone who withdrew, as `roster_times` has it."""
    identifiers = (
        manifest.withdrawn_phones[digest(manifest, participant)]["identifiers"] if lines.height else {}
    )
    for (device,), own in lines.drop_nulls("device").group_by("device"):
        spans = own.select(pl.col("first").fill_null(-EVER), pl.col("last").fill_null(EVER)).rows()
        identifiers[digest(manifest, str(device))]["dates"] = joined(spans)


def remember_replaced_codes(manifest: Manifest, participant: str, codes: list[str]) -> None:
    """Keep out the codes that the roster once had for someone who withdrew, until it lists them again."""
    record = manifest.withdrawn_phones.setdefault(
        digest(manifest, participant), {"identifiers": {}, "numbers": ""}
    )
    for code in codes:
        keep_out(manifest, code)
        record.setdefault("replaced_codes", []).append(digest(manifest, code))


def roster_times(lines: pl.DataFrame) -> pl.DataFrame:
    """Roster lines as `remember` takes them."""
    return lines.with_columns(first=pl.col("start").dt.epoch("ms"), last=pl.col("end").dt.epoch("ms") - 1)


def without_withdrawn(manifest: Manifest, roster: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A roster without the people who withdrew, and the codes to which it gave one of their phones too early.

    Such a code may be the same person under a new name, so its line loses the install.
    """
    listed_codes = {digest(manifest, code) for code in roster["participant"]}
    for record in manifest.withdrawn_phones.values():
        # A code that they once had, and that the roster lists again, turns out to be somebody else's.
        for code in listed_codes.intersection(record.get("replaced_codes", ())):
            record["replaced_codes"].remove(code)
            manifest.withdrawn.pop(code, None)
    gone = [code for code in roster["participant"].unique() if is_kept_out(manifest, code)]
    for code in gone:  # it may list them with an install or a number that is new
        lines = roster_times(roster.filter(participant=code))
        new_installs = [device for device in lines["device"].drop_nulls() if not _entries(manifest, device)]
        remember(manifest, code, lines, are_times_for_installs=False)
        remember(manifest, code, lines.filter(pl.col("device").is_in(new_installs)))
        remember_dates(manifest, code, lines)
    listed = {digest(manifest, code) for code in gone}
    roster = roster.filter(~pl.col("participant").is_in(gone))
    are_refused = []
    for device, first, last in roster_times(roster).select("device", "first", "last").rows():
        tenure = [-EVER if first is None else first, EVER if last is None else last]
        are_refused.append(bool(device) and not _may_hold(manifest, device, tenure, listed))
    is_refused = pl.Series(are_refused, dtype=pl.Boolean)
    suspects = sorted(set(roster.filter(is_refused)["participant"]))
    return roster.with_columns(pl.when(~is_refused).then("device").alias("device")), suspects


def refresh(writer: Writer, ownership: Ownership) -> tuple[Spans, bool]:
    """Work out anew when each identifier is kept out.

    Returns the times at which something no longer is, and whether anything is that was not before.
    """
    manifest = writer.manifest
    if not manifest.withdrawn_phones:
        return [], False
    claimed = {digest(manifest, value) for value in claims(writer, IDENTIFIERS)["identifier"].unique()}
    tenures = {
        digest(manifest, device): [[*span] for _, *span in ownership.spans(device)]
        for device in ownership.devices
    }
    kept_out: dict[str, Spans] = {}
    for record in manifest.withdrawn_phones.values():
        for identifier, entry in record["identifiers"].items():
            others = [span for device in entry["devices"] for span in tenures.get(device, [])]
            if identifier not in claimed:
                spans = [[-EVER, EVER]]
            else:
                spans = without([[-EVER, EVER]], others) if others else entry["spans"]
            kept_out[identifier] = joined([*kept_out.get(identifier, []), *spans])
    released: Spans = []
    has_grown = False
    for identifier, spans in kept_out.items():
        before = manifest.withdrawn.pop(identifier, [])
        released += without(before, spans)
        has_grown = has_grown or bool(without(spans, before))
        if spans:
            manifest.withdrawn[identifier] = spans
    return joined(released), has_grown


def times_of_use(manifest: Manifest, device: str) -> Spans:
    """When people who withdrew had an install."""
    return joined(span for entry in _entries(manifest, device).values() for span in entry["spans"])


def joined(spans: Iterable[Sequence[int]]) -> Spans:
    """The same times in the fewest spans, in order."""
    result: Spans = []
    for first, last in sorted(map(tuple, spans)):
        if result and first <= result[-1][1] + 1:
            result[-1][1] = max(result[-1][1], last)
        else:
            result.append([first, last])
    return result


def without(spans: Spans, holes: Spans) -> Spans:
    for start, stop in holes:
        pieces = [
            piece
            for first, last in spans
            for piece in ([first, min(last, start - 1)], [max(first, stop + 1), last])
        ]
        spans = [[first, last] for first, last in pieces if first <= last]
    return spans


def overlap(first: Spans, second: Spans) -> bool:
    return without(first, second) != first


def _entries(manifest: Manifest, device: str) -> dict[str, dict[str, Any]]:
    """The records of an install, by the digest of each withdrawn person who had it."""
    known = digest(manifest, device)
    records = manifest.withdrawn_phones.items()
    return {
        owner: record["identifiers"][known] for owner, record in records if known in record["identifiers"]
    }


def _may_hold(manifest: Manifest, device: str, tenure: list[int], listed: set[str]) -> bool:
    if not (entries := _entries(manifest, device)):
        return not is_kept_out(manifest, device)
    for owner, entry in entries.items():
        had = entry["spans"] or ([] if entry.get("is_settled") else [[-EVER, EVER]])
        if owner in listed:  # the roster names both people, so it says whose the phone was when
            entry["spans"], entry["is_settled"] = without(had, [tenure]), True
        elif overlap(had, [tenure]):
            return False
    return True
