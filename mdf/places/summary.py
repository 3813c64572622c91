"""What `mdf places` found. It names no position."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from mdf._utils.units import HOUR_MS
from mdf.places.zones import REGION
from mdf.readers.matching import listed
from mdf.study.study import Study

WELL_COVERED = 0.9  # of the time in stays


@dataclass(frozen=True)
class PlacesSummary:
    participants: int
    stays: int
    places: int
    homes: int  # participants who have one
    workplaces: int
    no_home: dict[str, str]  # participant -> reason
    hours: dict[str, float]  # per inferred label
    pois: int
    poi_coverage: float | None  # share of the time in stays that the POIs cover
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [
            f"Participants: {self.participants:,}. Stays: {self.stays:,}. Places: {self.places:,}. "
            f"With a home: {self.homes:,}. With a workplace or school: {self.workplaces:,}."
        ]
        if self.hours:
            lines.append(
                f"Hours labelled: {', '.join(f'{name} {n:,.0f}' for name, n in self.hours.items())}."
            )
        for reason in sorted(set(self.no_home.values())):
            who = [participant for participant, theirs in self.no_home.items() if theirs == reason]
            lines.append(f"No home for {listed(who, 10)}: {reason}.")
        if self.no_home:
            lines.append("With no home, a stay in the region and in no zone has no label. See --homes.")
        return "\n".join([*lines, *self.notes])


def summarise(study: Study, unsorted_pois: int) -> PlacesSummary:
    places, homes, zones = (study.stored(name).collect() for name in ("places", "homes", "zones"))
    people, pois = study.manifest.rows_by_owner("location"), study.manifest.rows("pois")
    placed = homes.drop_nulls("latitude")
    housed, working = (set(placed.filter(kind=kind)["participant"]) for kind in ("home", "work"))
    reasons = dict(homes.filter(kind="home").select("participant", "reason").rows())
    length = (pl.col("end") - pl.col("start")).dt.total_milliseconds().sum() / HOUR_MS
    labels = study.stored("labels", derived=True).group_by("label").agg(hours=length.round(2))
    hours = dict(labels.sort("hours", "label", descending=True).collect().rows())

    notes, coverage = [], None
    if inferred := study.stored("stays").select(pl.sum("inferred")).collect().item():
        notes.append(
            f"Of the time in stays, {inferred / places['duration'].sum():.0%} is inferred: a log on movement "
            "fell silent, and resumed where it had stopped. See `inferred` in the stays table."
        )
    if pois and places.height:
        coverage = places.select(
            pl.col("duration").filter(pl.col("pois") >= 0).sum() / pl.sum("duration")
        ).item()
        left_out = f" Features left out for want of a category: {unsorted_pois:,}." if unsorted_pois else ""
        notes.append(f"POIs: {pois:,}. Places with a type: {places['type'].count():,}.{left_out}")
        if coverage < WELL_COVERED:
            notes.append(
                f"The POIs do not cover the study's area: they reach {coverage:.0%} of the time in stays, "
                "and the other places have null types and counts. Give a wider extract, and check the order "
                "of its coordinates."
            )
    if unvisited := sorted(set(zones["label"]) - {REGION, *hours}):
        notes.append(f"No time has these zones' labels: {listed(unvisited, 10)}. Check where they lie.")
    if REGION in zones["label"] and hours.get("holiday") and not hours.get("free_time"):
        notes.append(
            "All free time lies outside the region, and is labelled holiday. Check where the region lies."
        )
    no_home = {who: reasons.get(who) or "no usable fixes" for who in people if who not in housed}
    counts = len(people), study.manifest.rows("stays"), places.height, len(housed), len(working)
    return PlacesSummary(*counts, no_home, hours, pois, coverage, notes)
