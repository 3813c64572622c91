"""Stays, places and homes as they could be known at a cut-off."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from os import PathLike
from typing import Any

import polars as pl

from mdf._utils.errors import MdfError
from mdf.places.fixes import to_tracks
from mdf.places.frames import as_fixes
from mdf.places.settings import Settings
from mdf.places.stays import detect
from mdf.places.survey import Survey, located_groups, survey, survey_study
from mdf.places.timezones import infer_zones
from mdf.schema import TABLES
from mdf.study.clock import Clock, zone_named
from mdf.study.study import Study, open_study

CutOff = datetime | Mapping[str, datetime] | pl.DataFrame | None


def past_of(
    source: Any, before: CutOff, participants: Collection[str] | None, timezone: str | None
) -> tuple[Iterable[Survey], Settings, pl.DataFrame]:
    """A survey per batch of participants of a study or a frame of fixes, and its thresholds and POIs."""
    participants = [participants] if isinstance(participants, str) else participants
    narrow = _narrowing(before, participants)
    if not isinstance(source, Study | str | PathLike):
        return [_survey_frame(source, narrow, timezone)], Settings(), TABLES["pois"].empty()
    study = open_study(source)
    settings = Settings(**study.manifest.derived.get("places", {}).get("settings", {}))
    pois, clock = study.table("pois").collect(), study.clock()
    groups = located_groups(study, participants)
    return (survey_study(study, group, clock, settings, narrow) for group in groups), settings, pois


def _narrowing(before: CutOff, participants: Collection[str] | None) -> Callable:
    keep = pl.lit(True) if participants is None else pl.col("participant").is_in(list(participants))
    if before is not None:
        cuts: Any = before
        if len(columns := list(getattr(cuts, "columns", ()))) == 2 and "participant" in columns:
            columns.remove("participant")
            cuts = dict(zip(cuts["participant"], cuts[columns[0]], strict=True))
        instants = cuts.values() if isinstance(cuts, Mapping) else [cuts]
        if not all(isinstance(instant, datetime) and instant.tzinfo for instant in instants):
            raise MdfError(
                "A cut-off must be a datetime with a time zone, such as tzinfo=UTC: one for all, or one per "
                "`participant` in a dict or a frame of two columns."
            )
        limits = [round(instant.timestamp() * 1000) for instant in instants]
        limit = (
            pl.lit(limits[0])
            if isinstance(cuts, datetime)
            else (
                pl.col("participant").replace_strict(list(cuts), limits, default=None, return_dtype=pl.Int64)
            )
        )
        keep &= pl.col("time").dt.epoch("ms") < limit
    return lambda rows: rows.filter(keep)


def _survey_frame(frame: Any, narrow: Callable, timezone: str | None) -> Survey:
    fixes, settings = as_fixes(frame, timezone), Settings()
    if "participant" not in fixes.columns or not getattr(fixes.schema["time"], "time_zone", None):
        raise MdfError(
            "The fixes need a participant column, and times with a time zone. Add what is missing."
        )
    tracks = to_tracks(narrow(fixes.cast({"participant": pl.String})), settings.max_accuracy)
    clock = Clock(zone_named(timezone)) if timezone else Clock(None, infer_zones(tracks))
    return survey(tracks, detect(tracks, settings), TABLES["known_homes"].empty(), clock, settings)
