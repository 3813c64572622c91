"""Correcting a study's time zone. Local times that were read in the old zone move to the new one."""

from collections import Counter
from datetime import UTC

import polars as pl

from mdf.loading.loader import Loader
from mdf.loading.summary import describe_names, describe_rows
from mdf.readers.formats import FORMATS, all_formats, format_named
from mdf.schema import TIME
from mdf.study.clock import instant
from mdf.study.sources import IMPORT, Source
from mdf.study.storage.manifest import EVER
from mdf.study.writing.editing import batches_from_sources, data_tables, rewrite, traced_batches
from mdf.study.writing.writer import Writer

ZONE_CORRECTED = "the time zone was corrected"
RELATIVE_TABLES = ("contacts", "bluetooth_scans", "calls", "sms")


def change_zone(loader: Loader, zone: str) -> bool:
    """Make `zone` the study's. Returns whether the times of any rows moved."""
    writer, old = loader.writer, loader.writer.timezone
    writer.set_timezone(zone)
    for source in loader.catalog.files:
        # A study's first zone shifts relative times where they are stored, with no need for their files.
        if source.needs_zone and (old or not _has_relative_times(source)):
            source.reread_because, source.is_excused = ZONE_CORRECTED, False
    if old is None:
        _adopt_zone(writer, zone)
        return False
    loader.is_correcting = True
    moved_dates = [
        pl.when(f"{name}_is_local").then(_moved(pl.col(name), old, zone)).otherwise(name).alias(name)
        for name in ("start", "end")
    ]
    writer.replace("roster", writer.stored("roster").with_columns(moved_dates).collect())
    if IMPORT in writer.manifest.untraced:
        loader.to_confirm.append(
            "An earlier mdf imported rows into this study without recording whether the time zone placed "
            "their times. They stay where they are, so any that were local times are now wrong."
        )
    moved: Counter[str] = Counter()
    local = [source for source in loader.catalog.files if source.local_columns]
    for columns in sorted({tuple(source.local_columns) for source in local}):
        alike = [source for source in local if tuple(source.local_columns) == columns]
        moved += _move_rows(writer, alike, list(columns), old, zone)
    if moved:
        loader.note(f"Moved the local times of {describe_rows(moved)} from {old} to {zone}.")
    if own_zone := [source.name for source in loader.catalog.files if source.options.get("timezone")]:
        loader.note(
            f"These imports were given a zone of their own, and keep their times: {describe_names(own_zone)}."
        )
    return bool(moved)


def _has_relative_times(source: Source) -> bool:
    return source.format in FORMATS and format_named(source.format).time_origin is not None


def _move_rows(writer: Writer, sources: list[Source], columns: list[str], old: str, new: str) -> Counter[str]:
    """Move these `columns` of the sources' rows from the `old` zone to the `new`. Returns counts by table."""
    by_number, moved = {source.number: source for source in sources}, Counter[str]()
    for table in sorted({name for source in sources for name in source.tables} & set(data_tables(writer))):
        if not (times := [name for name in columns if name in writer.schema(table)]):
            continue
        for name, owners, rows in batches_from_sources(writer, table, by_number.__contains__):
            theirs = writer.sets.given_by(rows, by_number.__contains__)
            # Around a clock change, instants and wall-clock times do not match one to one.
            is_uncertain = pl.any_horizontal(
                _is_at_clock_change(_wall_clock(pl.col(column), old), zone)
                for column in times
                for zone in (old, new)
            )
            for number in writer.sets.all_in(theirs.filter(is_uncertain)["_source"]):
                by_number[number].reread_because, by_number[number].is_excused = ZONE_CORRECTED, False
            others = writer.sets.given_by(rows, lambda number: number not in by_number)
            rewrite(
                writer,
                name,
                owners,
                others,
                theirs.with_columns(_moved(pl.col(column), old, new) for column in times),
            )
            moved[table] += theirs.height
    for source in sources if {"time", "start"} & set(columns) else ():
        source.withdrawn_span = [_moved_ms(time, old, new) for time in source.withdrawn_span]
        source.gaps = [
            gap._replace(first=_moved_ms(gap.first, old, new), last=_moved_ms(gap.last, old, new))
            for gap in source.gaps
        ]
    return moved


def _wall_clock(time: pl.Expr, zone: str) -> pl.Expr:
    return time.dt.convert_time_zone(zone).dt.replace_time_zone(None)


def _moved(time: pl.Expr, old: str, new: str) -> pl.Expr:
    """The instants that have the same wall-clock time in the `new` zone as `time` has in the `old`."""
    return instant(_wall_clock(time, old), new)


def _moved_ms(time: int, old: str, new: str) -> int:
    return (
        time
        if abs(time) == EVER
        else pl.select(_moved(pl.lit(time).cast(TIME), old, new).dt.epoch("ms")).item()
    )


def _is_at_clock_change(wall: pl.Expr, zone: str) -> pl.Expr:
    """Whether a wall-clock time comes twice or never in a zone, or ends the hour that is skipped."""
    placed = [
        time.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        for time in (wall, wall.dt.offset_by("-1ms"))
    ]
    return wall.is_not_null() & (placed[0].is_null() | placed[1].is_null())


def _adopt_zone(writer: Writer, zone: str) -> None:
    """Move relative times into a study's first zone. Until now they counted from midnight in UTC."""
    if not writer.has_rows("timezones", derived=False):
        return
    zones = writer.traced("timezones").collect()
    for origin in (format.time_origin for format in all_formats() if format.time_origin):
        midnight = origin.replace(tzinfo=UTC)
        is_placeholder = (pl.col("zone") == "UTC") & (pl.col("start") == midnight)
        if not (people := zones.filter(is_placeholder)["participant"].to_list()):
            continue
        offset = pl.select(instant(pl.lit(origin), zone)).item() - midnight
        # The sources that gave those zones gave the times. Rows with an install came from elsewhere.
        relative_sources = writer.sets.all_in(zones.filter(is_placeholder)["_source"])
        for table in RELATIVE_TABLES:
            for name, owners, stored in traced_batches(writer, table, people):
                rows = stored.collect()
                is_relative = pl.col("device").is_null() & writer.sets.any_of(
                    rows, relative_sources.__contains__
                )
                moved = pl.when(is_relative).then(pl.col("time") + offset).otherwise("time")
                writer.replace(name, rows.with_columns(time=moved), owners)
        zones = zones.filter(~is_placeholder)
        writer.replace("timezones", zones)
