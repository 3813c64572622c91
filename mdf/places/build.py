"""The step that makes a study's stays, places, homes and inferred labels."""

from collections.abc import Collection
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import polars as pl

from mdf._utils import cluster
from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike
from mdf._utils.progress import track
from mdf.places.intervals import subtract
from mdf.places.known_homes import read_known_homes
from mdf.places.labels import find_labels, label_stays
from mdf.places.poi_files import read_counting
from mdf.places.pois import Pois
from mdf.places.settings import Settings
from mdf.places.summary import PlacesSummary, summarise
from mdf.places.survey import Survey, located_groups, survey_study
from mdf.places.zones import Zones, read_zones
from mdf.schema import TIME
from mdf.schema.places import LABELS
from mdf.study.branch import on_cluster
from mdf.study.study import StudyLike
from mdf.study.writer import Writer, writing

if TYPE_CHECKING:
    from mdf.places.layers import Layer
    from mdf.readers.cells import Source

KEPT = {"pois": "pois", "zones": "zones", "homes": "known_homes"}  # what is given -> the table that keeps it
SCHOOLS = ["school", "university"]


def find_places(
    study: StudyLike,
    *,
    pois: "Layer | Source | None" = None,
    zones: "Layer | None" = None,
    homes: "Source | None" = None,
    poi_tags: PathLike | None = None,
    forget: Collection[str] = (),
    radius: float | None = None,
    min_duration: float | None = None,
    max_gap: float | None = None,
    max_accuracy: float | None = None,
    region_radius: float | None = None,
    home_method: str | None = None,
    scheduler: str | None = None,
) -> PlacesSummary:
    """Make the `stays`, `places` and `homes` tables and the inferred `labels`, and keep them current.

    The study keeps the `pois`, `zones`, `homes` and thresholds (see `Settings`: metres and minutes) for later
    runs, until they are given again or named in `forget`: pois, zones, homes or settings. The labels are
    those of Campana and Delmastro (2021), section 3.2. `scheduler` is the address of a Dask cluster.
    """
    forgotten = {forget} if isinstance(forget, str) else set(forget)
    if strange := sorted(forgotten - {*KEPT, "settings"}):
        raise unknown("input to forget called", strange[0], [*KEPT, "settings"])
    if poi_tags is not None and pois is None:
        raise MdfError("--poi-tags sorts POIs as they are read. Give --pois with it.")
    thresholds: dict[str, Any] = {
        "radius": radius,
        "min_duration": min_duration,
        "max_gap": max_gap,
        "max_accuracy": max_accuracy,
        "region_radius": region_radius,
        "home_method": home_method,
    }
    with cluster.connected(scheduler), writing(study) as writer:
        if not writer.manifest.rows("location"):
            raise MdfError(
                f"{writer.path} has no location fixes. Add some with `mdf ingest` or `mdf import location`."
            )
        earlier = (
            {} if "settings" in forgotten else writer.manifest.derived.get("places", {}).get("settings", {})
        )
        settings = Settings(
            **earlier | {name: value for name, value in thresholds.items() if value is not None}
        )
        for name in forgotten & KEPT.keys():
            writer.clear(KEPT[name])
        unsorted = 0
        if zones is not None:
            writer.replace("zones", read_zones(zones))
        if homes is not None:
            writer.replace("known_homes", read_known_homes(homes, writer.participants, writer.clock()))
        if pois is not None:
            rows, unsorted = read_counting(pois, poi_tags)
            writer.replace("pois", rows)
            del rows
        writer.note_setting_files(
            zones, homes, poi_tags, *(pois if isinstance(pois, list | tuple) else [pois])
        )
        writer.derive("places", asdict(settings))
        return summarise(writer, unsorted)


def build(writer: Writer, stored: dict[str, Any]) -> None:
    groups = located_groups(writer)
    if cluster.workers():
        on_cluster(
            writer, _build_groups, [(group, ([group], stored)) for group in cluster.shared_out(groups)]
        )
    else:
        _build_groups(writer, groups, stored)


def _build_groups(writer: Writer, groups: list[list[str]], stored: dict[str, Any]) -> None:
    settings, clock = Settings(**stored), writer.clock()
    pois, zones = Pois(writer.table("pois").collect()), Zones(writer.table("zones").collect())
    for participants in track(groups, "Finding places"):
        found = survey_study(writer, participants, clock, settings)
        position = found.places["latitude"].to_numpy(), found.places["longitude"].to_numpy()
        places = found.places.with_columns(**pois.describe(*position), zone=zones.at(*position)["name"])
        anchors = _anchors(found, places, zones)
        stays = found.stays.with_columns(label_stays(found.stays, anchors, zones, settings))
        inferred = find_labels(found.tracks, stays, anchors, zones, settings).with_columns(inferred=True)
        reported = writer.stored("labels", participants, derived=False).collect()
        tables = {
            "stays": stays,
            "places": places.join(
                _commonest_labels(stays), on=["participant", "place"], maintain_order="left"
            ),
            "homes": found.homes,
            "labels": subtract(inferred, reported),
        }
        for name, rows in tables.items():
            writer.replace(name, rows, participants, derived=True)


def _anchors(found: Survey, places: pl.DataFrame, zones: Zones) -> pl.DataFrame:
    """Homes and work with the label of time spent there, and each participant's `base`: their top place."""
    homes = found.homes.join(
        places.select("participant", "place", "type"), on=["participant", "place"], how="left"
    )
    # A researcher who drew schools or workplaces has said where those are.
    is_drawn = zones.named["label"].is_in(["school", "workplace"]).any()
    label = (
        pl.when(kind="home")
        .then(pl.lit("home"))
        .when(pl.col("inferred") & is_drawn)
        .then(None)
        .when(pl.coalesce("is_school", pl.col("type").is_in(SCHOOLS)))
        .then(pl.lit("school"))
        .otherwise(pl.lit("workplace"))
    )
    starts = found.tracks.bounds[:-1]
    first_fixes = found.tracks.frame(starts[starts < found.tracks.bounds[1:]])
    bases = pl.concat([places.sort("duration", "place", descending=True), first_fixes], how="diagonal")
    bases = bases.unique("participant", keep="first").select(
        "participant", "latitude", "longitude", kind=pl.lit("base"), start=pl.lit(-(2**50)).cast(TIME)
    )
    periods = homes.select("participant", "kind", "start", "latitude", "longitude", label=label)
    return pl.concat([periods, bases], how="diagonal")


def _commonest_labels(stays: pl.DataFrame) -> pl.DataFrame:
    label, keys = pl.col("label"), ["participant", "place"]
    return (
        stays.group_by(*keys, "label")
        .agg(time=(pl.col("end") - pl.col("start")).sum())
        .sort("time", "label")
        .unique(keys, keep="last")
        .select(*keys, pl.when(~label.is_in(LABELS)).then(pl.lit("other")).otherwise(label).alias("label"))
    )
