"""The clean fixes and the stays of `mdf.places` on the timeline, which tell when the position was known."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mdf.features.engine.logs import InputLogs
from mdf.places.settings import FIX_COLUMNS, SHORTEST_GAP, PlaceSettings
from mdf.study.logs.hindsight import Logs, Stored
from mdf.study.logs.silence import after_gaps, before_gaps
from mdf.study.logs.styles import BURSTS
from mdf.study.timeline import Integers, Spans, Timeline

if TYPE_CHECKING:  # numba takes a while to import, and only location needs it
    from mdf.places.fixes.jumps import Fixes
    from mdf.places.fixes.tracks import Tracks


@dataclass(frozen=True, eq=False)
class Mobility:
    """Where a batch of participants went."""

    tracks: "Tracks"
    settings: PlaceSettings
    is_stored: bool  # whether the stays are the study's, so that its places and homes apply too
    fixes: "Fixes"  # sorted, with positions on the timeline as their times
    before_gaps: Integers  # the indices of the fixes that a gap follows
    periods: Integers  # each person's usual time from one fix to the next
    silences: Spans  # the gaps that show a stay
    between_bursts: Spans
    stays: pl.DataFrame  # with the positions `at` and `until`, and the coordinates of their place

    @property
    def stay_spans(self) -> Spans:
        """Each stay's time. Unlike in other `Spans`, two of these may touch."""
        return Spans(self.stays["at"].to_numpy(), self.stays["until"].to_numpy())

    @property
    def in_stays(self) -> Spans:
        """The time in any stay."""
        return Spans.of(self.stay_spans.start, self.stay_spans.end)

    @property
    def stay_fixes(self) -> tuple[Integers, Integers]:
        """The indices of the first and of the last fix of each stay."""
        at, stays = self.fixes.time, self.stay_spans
        return np.searchsorted(at, stays.start), np.searchsorted(at, stays.end, "right") - 1


def mobility_of(logs: InputLogs) -> Mobility:
    """The fixes with the study's stored stays, if it has some that apply, or else with new ones."""
    return logs.once(_mobility)


def position_known(logs: InputLogs, tails: bool) -> Spans:
    """When the position was known. A phone can log stale or vague fixes for hours, and those tell nothing.

    With `tails`, the last fix before a gap stands for one period.
    """
    if not logs.source.has("location"):
        return Spans.union()
    mobility = mobility_of(logs)
    at, in_stays = mobility.fixes.time, mobility.in_stays
    first, last = at[after_gaps(mobility.before_gaps)], at[mobility.before_gaps]
    logged = Spans.of(first, last + (mobility.periods[Timeline.person(last)] if tails else 1))
    setting_off = mobility.silences - in_stays  # the way from the door to the first fix
    return Spans.union(logged, in_stays, setting_off.where(setting_off.lengths <= SHORTEST_GAP))


def _mobility(logs: InputLogs) -> Mobility:
    from mdf.places.fixes.jumps import Fixes
    from mdf.places.stays.silences import gaps_after, inferred_holds

    logs.sampled("location")  # this reads the table too, so it goes before the fixes take up memory
    study = logs.source.study
    stored_settings = study.settings_of("places") if study else {}
    settings = PlaceSettings(**stored_settings)
    tracks, is_stored = _tracks(logs, settings), False
    if study and stored_settings and not logs.hides_future:
        # The stored stays do not apply if the caller gave another logging style than they were found with.
        is_stored = logs.declared("location") == Logs(Stored(study), logs.participants).declared("location")
    stays = _stored_stays(logs) if is_stored else _detected_stays(logs, tracks, settings)
    stays = stays.with_columns(at=logs.position_of("start"), until=logs.position_of("end")).sort("at")

    at = np.repeat(Timeline.position(tracks.person, 0), np.diff(tracks.bounds))
    at += tracks.time
    fixes = tracks.fixes._replace(time=at)
    if (np.diff(tracks.person) < 0).any():
        order = np.argsort(at, kind="stable")
        fixes = Fixes._make(column[order] for column in fixes)
    periods, max_gaps = np.full((2, logs.people), Timeline.FOREVER)
    periods[tracks.person], max_gaps[tracks.person] = tracks.periods, tracks.max_gaps(settings)
    silences = gaps_after(tracks, inferred_holds(tracks, settings)[:, 0])
    between_bursts = gaps_after(tracks, tracks.pauses[tracks.pause_styles == BURSTS])
    last = before_gaps(fixes.time, max_gaps)
    return Mobility(tracks, settings, is_stored, fixes, last, periods, silences, between_bursts, stays)


def _rows(logs: InputLogs, table: str, columns: tuple[str, ...]) -> pl.DataFrame:
    """A table's rows, with `participant` as an Enum, which costs far less than text."""
    return logs.with_participant_and_time(logs.read(table, columns), pl.Enum(logs.participants))


def _tracks(logs: InputLogs, settings: PlaceSettings) -> "Tracks":
    from mdf.places.fixes.cleaning import to_tracks
    from mdf.places.fixes.reading import read_tracks

    if logs.hides_future:
        measures = tuple(name for name in FIX_COLUMNS if name not in ("participant", "time", "device"))
        rows = _rows(logs, "location", measures)
    elif logs.source.study:
        return read_tracks(logs.source.study, logs.participants, settings.max_accuracy, logs=logs)
    else:
        rows = logs.source.read("location", FIX_COLUMNS, logs.participants).collect()
    return to_tracks(rows, settings.max_accuracy, logs)


def _stored_stays(logs: InputLogs) -> pl.DataFrame:
    stays, places = (logs.source.table(name, logs.participants).collect() for name in ("stays", "places"))
    places = places.select("participant", "place", place_latitude="latitude", place_longitude="longitude")
    return stays.join(places, on=["participant", "place"], how="left")


def _detected_stays(logs: InputLogs, tracks: "Tracks", settings: PlaceSettings) -> pl.DataFrame:
    from mdf.places.stays.bridging import RADIOS, find_holds
    from mdf.places.stays.detection import detect_stays

    def scans(table: str) -> pl.LazyFrame:
        if logs.source.study and not logs.hides_future:
            return logs.source.table(table, logs.participants)
        return _rows(logs, table, (RADIOS[table][0],)).lazy()

    return detect_stays(tracks, settings, find_holds(tracks, settings, scans))
