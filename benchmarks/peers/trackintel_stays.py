"""trackintel's stays of a Parquet file of fixes. Prints the seconds from frame in to frame out.

python trackintel_stays.py FIXES OUT RADIUS MIN_DURATION MAX_GAP
"""

import sys
import time

import geopandas
import pandas as pd
import trackintel

source, out, *thresholds = sys.argv[1:]
radius, min_duration, max_gap = map(float, thresholds)
rows = pd.read_parquet(source).rename(columns={"participant": "user_id", "time": "tracked_at"})
points = geopandas.points_from_xy(rows.pop("longitude"), rows.pop("latitude"), crs="EPSG:4326")
fixes = trackintel.Positionfixes(geopandas.GeoDataFrame(rows, geometry=points).rename_geometry("geom"))

started = time.perf_counter()
_, stays = fixes.generate_staypoints(
    dist_threshold=radius, time_threshold=min_duration, gap_threshold=max_gap, include_last=True
)
print(time.perf_counter() - started)

found = {"participant": stays["user_id"], "start": stays["started_at"], "end": stays["finished_at"]}
pd.DataFrame(found | {"latitude": stays.geometry.y, "longitude": stays.geometry.x}).to_parquet(out)
