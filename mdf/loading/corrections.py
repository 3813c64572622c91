"""Giving a study a zone, a phone region or a roster, and correcting its stored rows to match."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from mdf._utils.errors import MdfError
from mdf._utils.files import PathLike
from mdf.loading import handover
from mdf.loading.dropping import by_table, some_of
from mdf.loading.erasure import erase
from mdf.loading.intake import Intake
from mdf.loading.ownership import Ownership
from mdf.loading.precedence import ROSTER_SOURCE
from mdf.loading.reassignment import reassign
from mdf.loading.register import digest_of
from mdf.loading.renaming import find_renamed, replace_codes
from mdf.loading.rezoning import change_zone
from mdf.loading.roster import read_roster
from mdf.privacy.numbers import NATIONAL, depends_on_region, remember_numbers
from mdf.schema.records import ROSTER
from mdf.schema.sensors import HISTORY_TABLES
from mdf.study.clock import country_of, zone_named
from mdf.study.editing import data_tables, pieces_of, remove_sources
from mdf.study.manifest import DROPPED_LINES, UNLISTED
from mdf.study.provenance import LINE, SOURCE, UNKNOWN
from mdf.study.sources import UNNAMED


def correct(
    loader: Intake,
    timezone: str | None = None,
    phone_region: str | None = None,
    roster: PathLike | None = None,
) -> None:
    """Apply the settings that are given. Where stored rows do not suffice, mark sources for reading again."""
    writer, manifest, before = loader.writer, loader.writer.manifest, loader.ownership
    old = writer.stored("roster").collect()
    zone = timezone and zone_named(timezone)
    have_times_moved = bool(zone and zone != manifest.timezone and change_zone(loader, zone))
    if _change_region(loader, phone_region) and roster is None and not (roster := stored_roster_file(loader)):
        loader.costs.append(
            "The roster's phone numbers have to be read again under the new phone region, and its file "
            "cannot be found as it was. Give --roster again, or they will not match those in calls and "
            "messages."
        )
    if roster is not None:
        _store_roster(loader, roster)
    new = writer.stored("roster").collect()
    loader.ownership = after = Ownership(new, manifest.has_roster)
    changed = {
        device for device in before.devices | after.devices if before.tenures(device) != after.tenures(device)
    }
    if before.has_roster != after.has_roster or have_times_moved or not old.equals(new):
        loader.is_correcting |= bool(manifest.lines)
        for table in HISTORY_TABLES:  # the dates may have moved an enrolment
            loader.review_again(table)
        for source in loader.register.sources:
            source.is_excused &= not any(gap.device in changed for gap in source.gaps)
        if not before.has_roster:  # each install was a participant, who may now get a code
            unnamed = new.drop_nulls("device").select("device", participant=UNNAMED + pl.col("device"))
            unnamed = unnamed.filter(pl.col("participant").is_in(writer.participants))
            old = pl.concat([old, ROSTER.conform(unnamed)])
        earlier = pl.concat([old, writer.stored(DROPPED_LINES).collect()])
        renamed = find_renamed(manifest, earlier, new, _codes_with_rows(loader))
        is_for_all = before.has_roster != after.has_roster or have_times_moved
        if is_for_all or changed:
            reassign(loader, before, None if is_for_all else changed)
        replace_codes(loader, renamed, set(new["participant"]))
        # What identifies someone who was dropped is held, as they may withdraw next or return renamed.
        writer.replace(
            DROPPED_LINES, earlier.filter(~pl.col("participant").is_in([*new["participant"], *renamed]))
        )
    follow_withdrawals(loader)


def follow_withdrawals(loader: Intake) -> None:
    """Keep out more or less of a withdrawn person's phone, as the roster and the hardware logs now show."""
    released, has_grown = handover.refresh(loader.writer, loader.ownership)
    for source in loader.register.sources if released else ():
        if source.withdrawn_span and handover.overlap([source.withdrawn_span], released):
            source.reread_because = "the phone of someone who withdrew has another holder"
    if has_grown and (erased := erase(loader.writer, loader.register)):
        loader.is_correcting = True
        loader.note(f"Removed {by_table(erased)}, which turn out to concern someone who withdrew.")


def _codes_with_rows(loader: Intake) -> set[str]:
    """Those who have data, visible or held because the roster dropped them."""
    held = {owner for name, owner, _, _ in loader.writer.manifest.files() if name.startswith(UNLISTED)}
    return {*loader.writer.participants, *held}


def _store_roster(loader: Intake, file: PathLike) -> None:
    writer, manifest = loader.writer, loader.writer.manifest
    listed = read_roster(file, manifest.timezone, notes=loader.notes)
    remember_numbers(manifest, loader.pseudonyms, listed["number"])
    if manifest.has_roster and not listed["device"].count():
        raise MdfError(
            "The roster lists no install, and would replace one that does. Give each line its `device`."
        )
    manifest.has_roster = listed["device"].count() > 0
    writer.note_setting_files(file)
    is_file = isinstance(file, str | Path) and Path(file).is_file()
    path = Path(str(file)).resolve()
    manifest.roster_file = {"path": str(path), "digest": digest_of(path)} if is_file else {}

    lines, suspects = handover.without_withdrawn(manifest, loader.pseudonyms.apply(ROSTER, listed))
    if suspects:
        loader.note(
            f"The roster gives {some_of(suspects)} an install of someone who withdrew, for the time when "
            "they had it, so that install is not read. If the phone changed hands, give the new holder's "
            "start date. If this is the same person under a new code, withdraw that code too."
        )
    writer.replace("roster", ROSTER.conform(lines).sort(ROSTER.names))

    remove_sources(writer, {ROSTER_SOURCE}, ["participants"])
    # Format 1 did not say which rows came from the roster, but no other source gives one with no group.
    others = writer.traced("participants").filter(pl.col("group").is_not_null() | (pl.col(SOURCE) != UNKNOWN))
    writer.replace("participants", others.collect())
    groups = lines.select("participant", "group").unique().sort("participant")
    writer.append(
        "participants", groups.with_columns(pl.lit(ROSTER_SOURCE).alias(SOURCE), pl.lit(None).alias(LINE))
    )


def stored_roster_file(loader: Intake) -> Path | None:
    """The file from which the study's roster was read, if it is still the same."""
    known = loader.writer.manifest.roster_file
    return (
        path
        if known and (path := Path(known["path"])).is_file() and digest_of(path) == known["digest"]
        else None
    )


def _change_region(loader: Intake, asked: str | None) -> bool:
    """Set the region as `asked`, or else as the zone implies. Returns whether the roster depends on it."""
    writer, manifest = loader.writer, loader.writer.manifest
    old = new = manifest.phone_region
    if asked:
        new, manifest.region_is_given = _region_named(asked), True
    elif manifest.timezone and not manifest.region_is_given:
        new = country_of(manifest.timezone)
    if new == old:
        return False
    remedy = (
        f"To keep the region as it is, give --phone-region {old}."
        if old
        else "Or leave out the zone or region."
    )
    kinds = [record["numbers"] for record in manifest.withdrawn_phones.values()]
    if any(depends_on_region(kind, old, new) for kind in kinds) or "withdrawal" in manifest.untraced:
        raise MdfError(
            f"The phone region would change from {old or 'none'} to {new or 'none'}. The number of someone "
            f"who withdrew would then no longer be recognised, and their calls would come back. {remedy}"
        )
    loader.is_correcting |= bool(manifest.lines)
    manifest.phone_region, loader.pseudonyms = new, replace(loader.pseudonyms, phone_region=new)
    for source in loader.register.sources:
        if depends_on_region(source.numbers, old, new) and not source.is_untraced:
            source.reread_because = f"its numbers were keyed under phone region {old or 'none'}. {remedy}"[
                :-1
            ]
            source.is_excused = False
    if _has_untraced_numbers(loader):
        loader.costs.append(
            f"An earlier mdf keyed phone numbers under phone region {old or 'none'} without recording their "
            f"sources. They will not match those read under {new or 'none'}. {remedy}"
        )
    numbers = writer.stored("roster").select("number").drop_nulls().collect()["number"]
    return any(
        depends_on_region(manifest.numbers.get(n, {"kind": NATIONAL})["kind"], old, new) for n in numbers
    )


def _has_untraced_numbers(loader: Intake) -> bool:
    writer = loader.writer
    for table in map(writer.schema, data_tables(writer)):
        for column in (column.name for column in table.columns if column.identifier == "phone"):
            for _, _, rows in pieces_of(writer, table.name):
                if UNKNOWN in writer.sets.all_in(
                    rows.drop_nulls(column).select(SOURCE).unique().collect()[SOURCE]
                ):
                    return True
    return False


def _region_named(asked: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    if asked.upper() not in SUPPORTED_REGIONS:
        raise MdfError(f"{asked!r} is not a phone region. Use a two-letter country code, such as IT or US.")
    return asked.upper()
