"""Stays, places and homes of a group of participants, for both the tables and the causal model."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from mdf.places import bridging
from mdf.places.homes import find_homes
from mdf.places.logs import Narrowing
from mdf.places.settings import Settings
from mdf.places.source import read_tracks
from mdf.places.stays import detect, places_of
from mdf.places.tracks import Tracks
from mdf.study.clock import Clock
from mdf.study.study import Study


@dataclass(frozen=True, eq=False)
class Survey:
    tracks: Tracks
    stays: pl.DataFrame
    places: pl.DataFrame
    homes: pl.DataFrame


def survey(
    tracks: Tracks, stays: pl.DataFrame, known: pl.DataFrame, clock: Clock, settings: Settings
) -> Survey:
    places = places_of(stays)
    return Survey(tracks, stays, places, find_homes(tracks, stays, places, known, clock, settings))


def located_groups(study: Study, participants: Collection[str] | None = None) -> list[list[str]]:
    """Those of `participants` (default: all) who have fixes, in groups that fit in memory."""
    located = study.manifest.rows_by_owner("location").keys()
    wanted = set(located) if participants is None else located & set(participants)
    groups = (sorted(wanted.intersection(batch)) for batch in study.batches("location", *bridging.TABLES))
    return [group for group in groups if group]


def survey_study(
    study: Study,
    participants: list[str],
    clock: Clock,
    settings: Settings,
    narrow: Narrowing = pl.LazyFrame.lazy,
) -> Survey:
    """The survey of some participants, from the rows that `narrow` keeps of every sensor."""
    tracks = read_tracks(study, participants, settings.max_accuracy, narrow)
    holds = bridging.find_holds(tracks, settings, lambda table: narrow(study.table(table, participants)))
    return survey(
        tracks, detect(tracks, settings, holds), study.table("known_homes").collect(), clock, settings
    )
