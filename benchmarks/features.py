"""Daily features against Niimpy's, and all features of a paper-sized study against its ingest.

Usage: python benchmarks/features.py --peer PYTHON [--rows 1000000] [--participants 31] [--days 60]

PYTHON has benchmarks/peers/niimpy.txt installed. Both sides are timed from a pandas frame in memory, for the
features that both have. Niimpy's location features take minutes per million rows, so it gets the first
participants alone: its work is per participant and day, so its rate does not depend on how many there are.
"""

import argparse
import json
import subprocess
import tempfile
import timeit
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import measure
import numpy as np
import polars as pl

import mdf
from mdf.features.app_categories import app_categories

ZONE, PEOPLE, PEERS_PEOPLE_FOR_LOCATION = "Europe/Rome", 50, 2
START = datetime(2018, 4, 1, tzinfo=UTC).timestamp()
SHARED = {
    "screen": "screen_episode*,screen_minutes",
    "apps": "apps_category_*_uses,apps_category_*_minutes",
    "battery": "battery_level_*,battery_drain_mean",
    "location": "location_*",
}
TOTALS = {"screen": "screen_episodes", "apps": "^apps_.*_uses$", "battery": "battery_level_mean"}


def make(sensor: str, rows: int) -> pl.DataFrame:
    random, each = np.random.default_rng(0), rows // PEOPLE
    step = np.tile(np.arange(each), PEOPLE)
    period = {"battery": 60, "location": 300}.get(sensor)
    gaps = np.full((PEOPLE, each), period) if period else 1 + random.exponential(300, (PEOPLE, each))
    frame = pl.DataFrame(
        {
            "participant": np.repeat([f"p{number:02}" for number in range(PEOPLE)], each),
            "time": pl.Series((1000 * (START + gaps.cumsum(axis=1).ravel())).astype(np.int64)),
        }
    ).cast({"time": pl.Datetime("ms", "UTC")})
    if sensor == "screen":
        return frame.with_columns(state=pl.Series(["on", "off"]).gather(step % 2))
    if sensor == "apps":
        apps = app_categories().sample(60, seed=0).select("app", "category")[random.zipf(1.5, len(step)) % 60]
        return frame.hstack(apps).with_columns(duration=np.roll(gaps, -1, axis=1).ravel())
    if sensor == "battery":
        minute = step % 1440
        level = np.where(minute < 1200, 1 - 0.8 * minute / 1200, 0.2 + 0.8 * (minute - 1200) / 240)
        return frame.with_columns(level=level.round(2), plugged=minute >= 1200)
    spots = random.normal((43.7, 10.4), 0.02, (12, 2))
    visit = random.integers(1, 12, len(step) // 24 + 1).repeat(24)[: len(step)]
    fixes = spots[np.where(step % 288 < 96, 0, visit)] + random.normal(0, 1e-4, (len(step), 2))
    return frame.with_columns(latitude=fixes[:, 0], longitude=fixes[:, 1])


def against_niimpy(peer: str, rows: int, scratch: Path) -> None:
    for sensor in ("screen", "apps", "battery", "location"):
        frame = make(sensor, rows)
        compute = partial(
            mdf.compute_features,
            frame.drop("category", strict=False).to_pandas(),
            sensors=sensor,
            only=SHARED[sensor],
            timezone=ZONE,
        )
        result = compute()
        ours = frame.height / min(timeit.repeat(compute, number=1, repeat=3))
        given = (
            frame.head(frame.height // PEOPLE * PEERS_PEOPLE_FOR_LOCATION) if sensor == "location" else frame
        )
        given.write_parquet(scratch / "rows.parquet")
        script = Path(__file__).with_name("peers") / "niimpy.py"
        report = json.loads(
            subprocess.check_output([peer, "-P", script, sensor, scratch / "rows.parquet", ZONE])
        )
        theirs = given.height / report["seconds"]
        line = (
            f"{sensor:9} mdf {ours:10,.0f} rows/s  Niimpy {theirs:9,.0f} rows/s  {ours / theirs:6.1f} times"
        )
        if sensor in TOTALS:
            total = result.select(TOTALS[sensor]).sum().sum_horizontal().item() * (
                100 if sensor == "battery" else 1
            )
            line += f"  (a checked total is {total / report['total']:.3f} of Niimpy's)"
        print(line, flush=True)


def against_ingest(participants: int, days: int, scratch: Path) -> None:
    raw, study = scratch / "raw", scratch / "study"
    measure.mdf("simulate", raw, "--participants", participants, "--days", days)
    ingest = measure.mdf(
        "ingest", raw / "uploads", "--study", study, "--roster", raw / "roster.csv", "--timezone", ZONE
    )
    features = min(measure.mdf("features", study, "--out", scratch / "features.parquet") for _ in range(2))
    print(f"mdf ingest    {ingest}")
    print(
        f"mdf features  {features}  {features.seconds / ingest.seconds:.2f} times ingest's time", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    for name, default in {"rows": 1_000_000, "participants": 31, "days": 60}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if settings.participants:  # first, since a child's peak memory starts at its parent's
            against_ingest(settings.participants, settings.days, Path(scratch))
        if settings.peer:
            against_niimpy(settings.peer, settings.rows, Path(scratch))


if __name__ == "__main__":
    main()
