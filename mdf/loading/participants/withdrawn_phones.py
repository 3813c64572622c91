"""Recognising the phones of people who withdrew, which may be handed on to other participants.

For each such person, `manifest.withdrawn_phones` has a record of their installs, addresses and numbers. All
of these are stored as digests. An identifier is kept out of the study for ever, unless another participant
has it too. In that case it is let in while the roster gives the phone to someone else. If the roster never
does, it is kept out only for the time that the withdrawn person had it.

Each identifier's entry has:
    devices: The installs on which it was seen.
    spans: When the person had it.
    dates: For an install, when the roster gave it to them.
    is_settled: For an install, that a roster has listed both them and its next holder.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from mdf.loading.participants.ownership import Ownership
from mdf.privacy.numbers import NATIONAL
from mdf.schema import TABLES, Privacy
from mdf.study.derived.identities import claims
from mdf.study.storage.manifest import EVER, Manifest
from mdf.study.writing.writer import Writer

IDENTIFIERS = sorted(
    {
        column.name
        for name in ("hardware", "roster")
        for column in TABLES[name].columns
        if column.privacy is Privacy.IDENTIFIER
    }
)

Spans = list[list[int]]  # epoch milliseconds, with both ends included


def record_identifiers(
    manifest: Manifest, participant: str, rows: pl.DataFrame, are_times_for_installs: bool = True
) -> None:
    """Add identifiers to the record of someone who withdrew.

    `rows` has identifier columns, among them `device`. It also has the `first` and `last` millisecond at
    which the person had them, and either may be null. If `are_times_for_installs` is false, those times are
    recorded for all identifiers but the install.
    """
    _record_identifiers(manifest, manifest.digest(participant), rows, are_times_for_installs)


def _record_identifiers(
    manifest: Manifest, owner: str, rows: pl.DataFrame, are_times_for_installs: bool
) -> None:
    record = manifest.withdrawn_phones.setdefault(owner, {"identifiers": {}, "numbers": ""})
    for row in rows.iter_rows(named=True):
        values = [row[name] for name in IDENTIFIERS if row.get(name)]
        if number := row.get("number"):
            known = manifest.numbers.get(number, {"kind": NATIONAL, "hashes": []})
            record["numbers"] = max(record["numbers"], known["kind"])
            values += known["hashes"]
        for value in values:
            entry = record["identifiers"].setdefault(manifest.digest(value), {"devices": [], "spans": []})
            if row["device"]:
                entry["devices"] = sorted({*entry["devices"], manifest.digest(row["device"])})
            is_dated = row["first"] is not None or row["last"] is not None
            if is_dated and (are_times_for_installs or value != row["device"]):
                span = [
                    -EVER if row["first"] is None else row["first"],
                    EVER if row["last"] is None else row["last"],
                ]
                entry["spans"] = _union([*entry["spans"], span])


def record_late_hardware(manifest: Manifest, rows: pl.DataFrame) -> None:
    """Learn identifiers from `hardware` rows that arrive after their owner withdrew."""
    time, columns = pl.col("time").dt.epoch("ms"), [name for name in IDENTIFIERS if name in rows.columns]
    for device in rows["device"].unique().drop_nulls():
        for owner, entry in _records_of_install(manifest, device).items():
            is_theirs = pl.any_horizontal(False, *(time.is_between(*span) for span in entry.get("dates", [])))
            theirs = rows.filter(is_theirs, device=device).group_by(columns)
            _record_identifiers(manifest, owner, theirs.agg(first=time.min(), last=time.max()), False)


def record_roster_dates(manifest: Manifest, participant: str, lines: pl.DataFrame) -> None:
    """Record when the roster gave each install to someone who withdrew. `lines` are `with_epoch_times`."""
    identifiers = (
        manifest.withdrawn_phones[manifest.digest(participant)]["identifiers"] if lines.height else {}
    )
    for (device,), own in lines.drop_nulls("device").group_by("device"):
        spans = own.select(pl.col("first").fill_null(-EVER), pl.col("last").fill_null(EVER)).rows()
        identifiers[manifest.digest(str(device))]["dates"] = _union(spans)


def record_replaced_codes(writer: Writer, participant: str, codes: list[str]) -> None:
    """Keep out the codes that the roster once had for someone who withdrew, until it lists them again."""
    manifest = writer.manifest
    record = manifest.withdrawn_phones.setdefault(
        manifest.digest(participant), {"identifiers": {}, "numbers": ""}
    )
    for code in codes:
        writer.keep_out(code)
        record.setdefault("replaced_codes", []).append(manifest.digest(code))


def with_epoch_times(lines: pl.DataFrame) -> pl.DataFrame:
    """Roster lines with their `first` and `last` millisecond, as `record_identifiers` takes them."""
    return lines.with_columns(first=pl.col("start").dt.epoch("ms"), last=pl.col("end").dt.epoch("ms") - 1)


def without_withdrawn(manifest: Manifest, roster: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A roster without the people who withdrew, and the codes to which it gave one of their phones too early.

    Such a code may be the same person under a new name, so its line loses the install.
    """
    listed_codes = {manifest.digest(code) for code in roster["participant"]}
    for record in manifest.withdrawn_phones.values():
        # A code that they once had, and that the roster lists again, turns out to be somebody else's.
        for code in listed_codes.intersection(record.get("replaced_codes", ())):
            record["replaced_codes"].remove(code)
            manifest.withdrawn.pop(code, None)
    withdrawn_codes = [code for code in roster["participant"].unique() if manifest.has_withdrawn(code)]
    for code in withdrawn_codes:  # it may list them with an install or a number that is new
        lines = with_epoch_times(roster.filter(participant=code))
        new_installs = [
            device for device in lines["device"].drop_nulls() if not _records_of_install(manifest, device)
        ]
        record_identifiers(manifest, code, lines, are_times_for_installs=False)
        record_identifiers(manifest, code, lines.filter(pl.col("device").is_in(new_installs)))
        record_roster_dates(manifest, code, lines)
    listed = {manifest.digest(code) for code in withdrawn_codes}
    roster = roster.filter(~pl.col("participant").is_in(withdrawn_codes))
    are_refused = []
    for device, first, last in with_epoch_times(roster).select("device", "first", "last").rows():
        assignment = [-EVER if first is None else first, EVER if last is None else last]
        are_refused.append(bool(device) and not _may_hold(manifest, device, assignment, listed))
    is_refused = pl.Series(are_refused, dtype=pl.Boolean)
    refused_codes = sorted(set(roster.filter(is_refused)["participant"]))
    return roster.with_columns(pl.when(~is_refused).then("device").alias("device")), refused_codes


def update_kept_out_times(writer: Writer, ownership: Ownership) -> tuple[Spans, bool]:
    """Work out afresh when each identifier is kept out.

    Returns the times at which something is no longer kept out, and whether anything is newly kept out.
    """
    manifest = writer.manifest
    if not manifest.withdrawn_phones:
        return [], False
    claimed = {manifest.digest(value) for value in claims(writer, IDENTIFIERS)["identifier"].unique()}
    assignments = {
        manifest.digest(device): [[*span] for _, *span in ownership.spans(device)]
        for device in ownership.devices
    }
    kept_out: dict[str, Spans] = {}
    for record in manifest.withdrawn_phones.values():
        for identifier, entry in record["identifiers"].items():
            others = [span for device in entry["devices"] for span in assignments.get(device, [])]
            if identifier not in claimed:
                spans = [[-EVER, EVER]]
            else:
                spans = _subtract([[-EVER, EVER]], others) if others else entry["spans"]
            kept_out[identifier] = _union([*kept_out.get(identifier, []), *spans])
    released: Spans = []
    has_grown = False
    for identifier, spans in kept_out.items():
        before = manifest.withdrawn.pop(identifier, [])
        released += _subtract(before, spans)
        has_grown = has_grown or bool(_subtract(spans, before))
        if spans:
            manifest.withdrawn[identifier] = spans
    return _union(released), has_grown


def times_of_use(manifest: Manifest, device: str) -> Spans:
    """When people who withdrew had an install."""
    return _union(span for entry in _records_of_install(manifest, device).values() for span in entry["spans"])


def _union(spans: Iterable[Sequence[int]]) -> Spans:
    """The same times in the fewest spans, in order."""
    result: Spans = []
    for first, last in sorted(map(tuple, spans)):
        if result and first <= result[-1][1] + 1:
            result[-1][1] = max(result[-1][1], last)
        else:
            result.append([first, last])
    return result


def _subtract(spans: Spans, holes: Spans) -> Spans:
    """The parts of `spans` that lie outside all the `holes`."""
    for start, stop in holes:
        remainders = [
            remainder
            for first, last in spans
            for remainder in ([first, min(last, start - 1)], [max(first, stop + 1), last])
        ]
        spans = [[first, last] for first, last in remainders if first <= last]
    return spans


def overlaps(first: Spans, second: Spans) -> bool:
    return _subtract(first, second) != first


def _records_of_install(manifest: Manifest, device: str) -> dict[str, dict[str, Any]]:
    """The records of an install, by the digest of each withdrawn person who had it."""
    known = manifest.digest(device)
    records = manifest.withdrawn_phones.items()
    return {
        owner: record["identifiers"][known] for owner, record in records if known in record["identifiers"]
    }


def _may_hold(manifest: Manifest, device: str, assignment: list[int], listed: set[str]) -> bool:
    """Whether a roster may give this install to someone for the span `assignment`.

    `listed` has the digests of the withdrawn people whom that roster still lists.
    """
    if not (entries := _records_of_install(manifest, device)):
        return not manifest.has_withdrawn(device)
    for owner, entry in entries.items():
        their_spans = entry["spans"] or ([] if entry.get("is_settled") else [[-EVER, EVER]])
        if owner in listed:  # the roster names both people, so it says whose the phone was when
            entry["spans"], entry["is_settled"] = _subtract(their_spans, [assignment]), True
        elif overlaps(their_spans, [assignment]):
            return False
    return True
