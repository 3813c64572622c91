"""Niimpy's daily features of one sensor, those that mdf has too. Prints the seconds and a total.

Usage: python -P benchmarks/peers/niimpy.py SENSOR ROWS.parquet ZONE
"""

import contextlib
import io
import json
import sys
import time
import warnings

import pandas as pd
from niimpy.preprocessing import application, battery, location, screen

sensor, path, zone = sys.argv[1:]
rows = pd.read_parquet(path).rename(columns={"participant": "user"})
rows.index = pd.DatetimeIndex(rows["time"]).tz_convert(zone).rename(None)
rows = rows.assign(device="phone", datetime=rows.index, time=rows.index.as_unit("ms").asi8 / 1000)
daily = {"resample_args": {"rule": "1D"}}

if sensor == "screen":
    rows["screen_status"] = (rows.pop("state") == "on").astype(int)
    extract, total = screen.extract_features_screen, "screen_on_count"
    statistics = [
        getattr(screen, f"screen_duration_{name}") for name in ("min", "max", "mean", "median", "std")
    ]
    features = dict.fromkeys([screen.screen_count, screen.screen_duration, *statistics], daily)
elif sensor == "apps":
    groups = dict(zip(rows["app"], rows.pop("category"), strict=True))
    rows = rows.rename(columns={"app": "application_name"})
    extract, total = application.extract_features_app, "count"
    features = dict.fromkeys([application.app_count, application.app_duration], daily | {"group_map": groups})
elif sensor == "battery":
    rows["battery_level"] = rows.pop("level") * 100
    extract, total = battery.extract_features_battery, "battery_mean_level"
    levels = [getattr(battery, f"battery_{name}_level") for name in ("mean", "median", "std")]
    features = dict.fromkeys([*levels, battery.battery_discharge], daily)
else:
    extract, total = location.extract_features_location, None
    features = dict.fromkeys(
        [location.location_significant_place_features, location.location_distance_features],
        daily | {"longitude_column": "longitude"},
    )

warnings.simplefilter("ignore")
started = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()):
    result = extract(rows, features=features)
seconds = time.perf_counter() - started
print(json.dumps({"seconds": seconds, "total": float(result[total].sum()) if total else None}))
