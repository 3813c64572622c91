"""Keeping a study in step with its roster, and with when people joined."""

import polars as pl

from mdf.errors import MdfError
from mdf.loading.intake import Intake
from mdf.loading.ownership import Ownership
from mdf.loading.register import Register
from mdf.privacy.erasure import erase
from mdf.privacy.withdrawn import digest, is_kept_out, keep_out
from mdf.schema import Privacy
from mdf.schema.records import ROSTER
from mdf.study.manifest import Manifest


def apply_roster(loader: Intake, register: Register, listed: pl.DataFrame) -> None:
    """Store a roster over the study's, and reopen the uploads of installs whose owner or dates it changes."""
    writer = loader.writer
    new = ROSTER.conform(loader.pseudonyms.apply(ROSTER, listed))
    if gone := [code for code in new["participant"].unique() if is_kept_out(writer.manifest, code)]:
        has_left = pl.col("participant").is_in(gone)
        kept_out = len(writer.manifest.withdrawn)
        _keep_out_theirs(writer.manifest, new.filter(has_left), new.filter(~has_left))
        if len(writer.manifest.withdrawn) > kept_out:
            erase(writer)  # what passed for a bystander's was theirs
        new, listed = new.filter(~has_left), listed.filter(~has_left)
        register.drop_withdrawn()
    old = writer.table("roster").collect()
    superseded = (
        pl.when(pl.col("device").is_null())
        .then(pl.col("participant").is_in(new["participant"].implode()))
        .otherwise(pl.col("device").is_in(new["device"].implode()))
    )
    roster = pl.concat([old.filter(~superseded), new]).sort(ROSTER.names)
    before, after = loader.ownership, Ownership(roster)
    changed = {
        device for device in new["device"].drop_nulls() if before.tenures(device) != after.tenures(device)
    }
    uploaded = {entry.device for entry in register.entries}
    _refuse_if_stored(loader, changed - uploaded)
    if changed & uploaded and (missing := register.reopen(changed & uploaded)):
        raise MdfError(
            f"The roster changes whose some uploads are, or their dates, so they must be read again. "
            f"{len(missing):,} cannot be found, such as {missing[0].path}. Add their folder to the sources."
        )
    loader.ownership = after
    writer.replace("roster", roster)
    groups = listed.select("participant", "group").drop_nulls().unique()
    known = writer.table("participants").collect().filter(pl.col("group").is_not_null())
    everyone = pl.concat([groups, known.select(groups.columns), roster.select("participant")], how="diagonal")
    renamed = set(old["participant"]) - set(roster["participant"])
    writer.replace(
        "participants",
        everyone.unique("participant", keep="first").filter(~pl.col("participant").is_in(list(renamed))),
    )


def reopen_for_earlier_enrolment(loader: Intake, register: Register) -> bool:
    """Reopen uploads whose calls were set aside, if a late upload shows that they had joined by then."""
    owners = register.owners()
    entries = [entry for entry in register.entries if entry.last_early_call and owners[entry.device]]
    people = [owners[entry.device] or "" for entry in entries]
    joined = loader.ownership.enrolment(loader.writer.manifest, people)
    devices = {
        entry.device
        for entry, enrolled in zip(entries, joined, strict=True)
        if enrolled and entry.last_early_call >= enrolled and not loader.ownership.has_start(entry.device)
    }
    reopened = False
    for device in sorted(devices):
        if missing := register.reopen([device]):
            loader.notes.append(
                f"{owners[device]} joined earlier than their first upload showed. To recover the calls "
                f"set aside, ingest with all their uploads at hand; {missing[0].archive} is missing."
            )
        reopened |= not missing
    return reopened


def _keep_out_theirs(manifest: Manifest, theirs: pl.DataFrame, others: pl.DataFrame) -> None:
    """A roster may still list someone who withdrew, even with an install or number that is new."""
    for column in (c.name for c in ROSTER.columns if c.privacy is Privacy.IDENTIFIER):
        for identifier in set(theirs[column].drop_nulls()) - set(others[column]):
            if digest(manifest, identifier) not in manifest.withdrawn:
                keep_out(manifest, identifier)


def _refuse_if_stored(loader: Intake, devices: set[str]) -> None:
    """Rows that came from no upload cannot be read again, so their owner cannot change."""
    writer = loader.writer
    people = {owner for device in devices for owner, _, _ in loader.ownership.tenures(device)}
    for table in map(writer.schema, writer.tables):
        if "device" in table and not table.internal:
            rows = writer.stored(table.name, people).filter(pl.col("device").is_in(list(devices)))
            if not (found := rows.select("participant").head(1).collect()).is_empty():
                raise MdfError(
                    f"The roster changes the owner or dates of a device whose rows are stored under "
                    f"{found.item()!r}. Ingest into a new study."
                )
