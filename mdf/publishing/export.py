"""`mdf export`: a study's table as a file."""

from pathlib import Path

import polars as pl

from mdf._utils.files import PathLike, replacing
from mdf.places.layers import to_geodataframe
from mdf.study.commands import reads_study
from mdf.study.output import check_destination, write_frame
from mdf.study.study import StudyLike, open_study


@reads_study()
def export(study: StudyLike, table: str, out: PathLike) -> int:
    """Write a study's table to a .csv or .parquet file, as `write_frame` does. Returns the number of rows.

    A table with positions, such as stays or places, can also go to a .gpkg file, as points with times in UTC.
    """
    opened, suffix = open_study(study), Path(out).suffix.lower()
    if suffix == ".gpkg":
        return _write_geopackage(opened.table(table), table, out)
    clock = opened.clock() if suffix == ".csv" else None
    return write_frame(opened.table(table), out, clock)


def _write_geopackage(rows: pl.LazyFrame, layer: str, out: PathLike) -> int:
    path, points = check_destination(out, (".gpkg",)), to_geodataframe(rows)
    with replacing(path) as scratch:
        scratch.touch()  # so that a folder that cannot be written to gives the usual message, not GDAL's
        scratch.unlink()
        points.to_file(scratch, layer=layer, driver="GPKG", geometry_type="Point")
    return len(points)
