"""Finding places in only what was logged before a cut-off, in a study or in a frame of fixes."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any, TypeAlias

import polars as pl

from mdf._utils.errors import MdfError
from mdf.inputs import ONLY_PARTICIPANT, Columns, Frame, is_frame
from mdf.inputs.frames import as_codes, code_of, renamed
from mdf.places.discovery import FoundPlaces, batches_with_fixes, places_from_stays, places_in_study
from mdf.places.fixes.cleaning import to_tracks
from mdf.places.fixes.reading import RowFilter
from mdf.places.settings import PlaceSettings
from mdf.places.stays.detection import detect_stays
from mdf.places.timezones import infer_zones
from mdf.schema import TABLES
from mdf.study.clock import Clock, zone_named
from mdf.study.study import Study

CutOff: TypeAlias = "datetime | Mapping[Any, datetime] | Frame | None"


def rows_before(before: CutOff, participants: Collection[str] | None, columns: Columns) -> RowFilter:
    """A filter that passes the rows of `participants` from before their cut-offs."""
    is_kept = pl.lit(True) if participants is None else pl.col("participant").is_in(list(participants))
    if before is not None:
        is_kept &= pl.col("time").dt.epoch("ms") < _in_milliseconds(before, columns)
    return lambda rows: rows.filter(is_kept)


def _in_milliseconds(before: Any, columns: Columns) -> pl.Expr:
    """Each row's cut-off. It is null for someone who has none."""
    if is_frame(before):
        rows = renamed(before, ["participant"], columns)
        if rows.width == 2 and "participant" in rows.columns:
            before = dict(rows.select("participant", pl.exclude("participant")).rows())
    instants = before.values() if isinstance(before, Mapping) else [before]
    if not all(isinstance(instant, datetime) and instant.tzinfo for instant in instants):
        raise MdfError(
            "A cut-off must be a datetime with a time zone, such as tzinfo=UTC: one for all, or one per "
            "`participant` in a dict or a frame of two columns."
        )
    limits = [round(instant.timestamp() * 1000) for instant in instants]
    if isinstance(before, datetime):
        return pl.lit(limits[0])
    codes = [code_of(participant) for participant in before]
    return pl.col("participant").replace_strict(codes, limits, default=None, return_dtype=pl.Int64)


def past_places_in_study(
    study: Study, participants: Collection[str] | None, settings: PlaceSettings, keep: RowFilter
) -> Iterator[FoundPlaces]:
    """What the rows that `keep` passes show, for one batch of participants at a time."""
    clock = study.clock()
    for batch in batches_with_fixes(study, participants):
        yield places_in_study(study, batch, clock, settings, keep)


def past_places_in_frame(
    fixes: pl.DataFrame, timezone: str | None, settings: PlaceSettings, keep: RowFilter
) -> FoundPlaces:
    """What the typed fixes that `keep` passes show. Without a `timezone`, their positions give the zones."""
    if not getattr(fixes.schema["time"], "time_zone", None):
        raise MdfError("The fixes' times have no time zone. Give it, as in timezone='Europe/Rome'.")
    codes = as_codes(fixes["participant"]) if "participant" in fixes.columns else pl.lit(ONLY_PARTICIPANT)
    kept = keep(fixes.with_columns(participant=codes).lazy()).collect()
    tracks = to_tracks(kept, settings.max_accuracy)
    clock = Clock(zone_named(timezone)) if timezone else Clock(None, infer_zones(tracks))
    stays = detect_stays(tracks, settings)
    return places_from_stays(tracks, stays, TABLES["known_homes"].empty(), clock, settings)
