"""`mdf places`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mdf
from mdf.cli.options import Json, Scheduler, StudyArgument, show


def _file(text: str) -> Any:
    return Option(metavar="FILE", help=text)


def _number(unit: str, text: str) -> Any:
    return Option(metavar=unit, help=text)


def places(
    study: StudyArgument,
    pois: Annotated[Path | None, _file("POIs: .osm.pbf, GeoJSON, GeoPackage, GeoParquet or CSV.")] = None,
    zones: Annotated[Path | None, _file("Areas with a label or name, and the home region.")] = None,
    homes: Annotated[Path | None, _file("CSV of known homes: participant, latitude, longitude.")] = None,
    poi_tags: Annotated[Path | None, _file("CSV of key, value and category, for sorting the POIs.")] = None,
    forget: Annotated[
        list[str] | None, Option(metavar="pois|zones|homes|settings", help="Drop what an earlier run kept.")
    ] = None,
    radius: Annotated[
        float | None, _number("METRES", "Of a stay. Default: 50 plus a fix's accuracy.")
    ] = None,
    min_duration: Annotated[float | None, _number("MINUTES", "The shortest stay. Default: 5.")] = None,
    max_gap: Annotated[
        float | None, _number("MINUTES", "The longest silence in a stay. Default: 4.5 periods, at least 30.")
    ] = None,
    max_accuracy: Annotated[float | None, _number("METRES", "Drop vaguer fixes. Default: 200.")] = None,
    region_radius: Annotated[
        float | None, _number("METRES", "Farther from home is holiday, with no region zone. Default: 50000.")
    ] = None,
    home_method: Annotated[str | None, Option(metavar="nights|paper", help="Default: nights.")] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find stays, places, homes and context labels. The study keeps the files and settings given."""
    summary = mdf.find_places(
        study,
        pois=pois,
        zones=zones,
        homes=homes,
        poi_tags=poi_tags,
        forget=forget or (),
        radius=radius,
        min_duration=min_duration,
        max_gap=max_gap,
        max_accuracy=max_accuracy,
        region_radius=region_radius,
        home_method=home_method,
        scheduler=scheduler,
    )
    show(summary, as_json)
