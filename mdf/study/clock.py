"""Local time, from stored zones and never from the machine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import polars as pl

from mdf._utils.arguments import spelt
from mdf._utils.errors import MdfError, suggestion
from mdf.schema import TIME


@cache
def zone_named(name: str) -> str:
    """The IANA zone that `name` spells, in any letter case."""
    listed = files("tzdata").joinpath("zones").read_text("utf-8").split()
    zones = {zone.lower(): zone for zone in listed if zone != "Factory"}
    if (spelling := name.strip().lower().replace(" ", "_")) in zones:
        return zones[spelling]
    hint = suggestion(name, zones.values())
    raise MdfError(f"There is no time zone {name!r}.{hint} Use an IANA name, such as Europe/Rome or UTC.")


def country_of(zone: str) -> str | None:
    """The ISO 3166 code of a zone's country; None for zones such as UTC."""
    lines = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return next((row[0] for row in rows if row[2] == zone), None)


def instant(wall: pl.Expr, zone: str) -> pl.Expr:
    """The UTC instant of a wall-clock time: the first if it comes twice, the jump's end if it is skipped."""
    hour = wall.dt.truncate("1h")
    candidates = (wall, hour.dt.offset_by("1h"), hour.dt.offset_by("2h"))
    placed = [
        time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null") for time in candidates
    ]
    return pl.coalesce(placed).dt.convert_time_zone("UTC").cast(TIME)


@dataclass(frozen=True, eq=False)
class Clock:
    """Converts between instants and participants' wall-clock times.

    A participant with rows in `intervals` (participant, start, zone) follows those; the others have `zone`.
    """

    zone: str | None = None
    intervals: pl.DataFrame | None = None

    def local(self, frame: pl.DataFrame, column: str = "time") -> pl.Series:
        """Wall-clock times, with no zone attached, of the instants in `column`."""
        return self._by_zone(
            frame, column, lambda at, zone: at.dt.convert_time_zone(zone).dt.replace_time_zone(None)
        )

    def utc(self, frame: pl.DataFrame, column: str) -> pl.Series:
        """Instants of the wall-clock times in `column`."""
        return self._by_zone(frame, column, instant)

    def _by_zone(
        self, frame: pl.DataFrame, column: str, convert: Callable[[pl.Expr, str], pl.Expr]
    ) -> pl.Series:
        if self.intervals is None or self.intervals.is_empty() or frame.is_empty():
            zones = pl.Series([self.zone if frame.height else "UTC"], dtype=pl.String)
        else:
            zones = self._zones(self.intervals, frame, column)
        if zones.has_nulls():
            others_have = self.intervals is not None and self.intervals.height
            who = f" for {frame['participant'][zones.is_null().arg_true()[0]]!r}" if others_have else ""
            how = spelt("--timezone on ingest or import", "the argument timezone")
            raise MdfError(
                f"This needs local time, and there is no time zone{who}. Give one ({how}), or location fixes "
                "to infer it from."
            )
        distinct = zones.unique().to_list()
        if len(distinct) == 1:
            return frame.select(convert(pl.col(column), distinct[0])).to_series()
        rows = frame.select(column, _zone=zones).with_row_index("_row")
        by_zone = [rows.filter(_zone=zone).select("_row", convert(pl.col(column), zone)) for zone in distinct]
        return pl.concat(by_zone).sort("_row")[column]

    def _zones(self, intervals: pl.DataFrame, frame: pl.DataFrame, column: str) -> pl.Series:
        """The zone that each row's participant was in. Their first zone also holds before its start."""
        starts = intervals.select("participant", "zone", at=pl.col("start").dt.epoch("ms")).sort("at")
        if getattr(frame.schema[column], "time_zone", None) is None:  # so the starts must be wall-clock too
            wall = [
                rows.with_columns(at=Clock(zone).local(rows, "start").dt.epoch("ms"))
                for (zone,), rows in intervals.group_by("zone")
            ]
            starts = pl.concat(wall).select("participant", "zone", "at").sort("at")
        earliest = starts.unique("participant", keep="first", maintain_order=True)
        first_zone = pl.col("participant").replace_strict(
            earliest["participant"], earliest["zone"], default=self.zone, return_dtype=pl.String
        )
        if earliest.height == starts.height:
            return frame.select(first_zone).to_series()
        return (
            frame.select("participant", at=pl.col(column).dt.epoch("ms"))
            .with_row_index()
            .sort("at")
            .join_asof(starts, on="at", by="participant", check_sortedness=False)
            .sort("index")
            .select(pl.col("zone").fill_null(first_zone))
            .to_series()
        )
