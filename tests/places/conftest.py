import json
import math
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

DEGREE = 111_195.08  # m


class World:
    """Positions are metres (north, east) of an origin, and times are minutes from a Monday's midnight."""

    def __init__(self, origin=(43.7, 10.4), zero=datetime(2018, 1, 8, tzinfo=UTC)):
        self.origin, self.zero = origin, zero

    def at(self, minutes):
        return (self.zero + timedelta(minutes=float(minutes))).astimezone(UTC)

    def degrees(self, north, east=0):
        latitude, longitude = self.origin
        return latitude + north / DEGREE, longitude + east / DEGREE / math.cos(math.radians(latitude))

    def fixes(self, *spells, participant="ann", **columns):
        """Each spell is (minutes, north) or (minutes, north, east)."""
        rows = [(self.at(minute), *self.degrees(*spot)) for minutes, *spot in spells for minute in minutes]
        frame = pl.DataFrame(rows, schema=["time", "latitude", "longitude"], orient="row")
        constants = {name: pl.lit(value) for name, value in {"participant": participant, **columns}.items()}
        return frame.with_columns(**constants).sort("time", maintain_order=True)

    def days(self, days, home=0, work=3000, **columns):
        """At home but from 09:00 to 17:00, with a fix every 10 minutes."""
        hours = ((0, 9, home), (9, 17, work), (17, 24, home))
        return self.fixes(
            *((range(d * 1440 + a * 60, d * 1440 + b * 60, 10), spot) for d in days for a, b, spot in hours),
            **columns,
        )

    def spans(self, frame, *columns):
        minutes = (pl.col("start", "end").dt.epoch("ms") - self.zero.timestamp() * 1000) / 60_000
        return frame.lazy().sort("start").select(minutes.round(3), *columns).collect().rows()

    def north(self, frame):
        return [None if lat is None else round((lat - self.origin[0]) * DEGREE) for lat in frame["latitude"]]

    def label(self, study, minute):
        now = self.at(minute)
        found = study.table("labels").filter(pl.col("start") <= now, pl.col("end") > now).collect()
        return found["label"].item() if found.height else None

    def point(self, north, east=0):
        return {"type": "Point", "coordinates": self.degrees(north, east)[::-1]}

    def square(self, north, half):
        corners = [(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)]
        ring = [self.degrees(north + half * a, half * b)[::-1] for a, b in corners]
        return {"type": "Polygon", "coordinates": [ring]}

    def geojson(self, path, *features):
        listed = [{"type": "Feature", "geometry": shape, "properties": tags} for shape, tags in features]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
        return path


@pytest.fixture
def world():
    return World()


@pytest.fixture
def world_at():
    return World
