"""Features of your own, each one function.

Usage: python examples/custom_feature.py STUDY
   or: mdf features STUDY --custom examples/custom_feature.py --out features.csv
"""

import sys

import polars as pl

import mdf
from mdf.features import feature


@feature("battery", unit="min")
def low_battery_minutes() -> pl.Expr:
    """Time with less than a fifth of the charge left."""
    return pl.col("minutes").filter(pl.col("level") < 0.2).sum()


@feature("app_events", unit="count", zero=True)
def late_app_uses() -> pl.Expr:
    """Apps opened from 23:00 to 05:00, local time."""
    hour = pl.col("local_time").dt.hour()
    return ((hour >= 23) | (hour < 5)).sum()


if __name__ == "__main__":
    days = mdf.compute_features(sys.argv[1], sensors=[], custom=[low_battery_minutes, late_app_uses])
    print(days.select("participant", "date", "low_battery_minutes", "late_app_uses").write_csv(), end="")
