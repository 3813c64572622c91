"""Stays against trackintel's, for speed and agreement, and the memory of `mdf places` on a large study.

python benchmarks/places.py [--peer PYTHON] [--study STUDY] [--part speed|memory]

PYTHON has peers/trackintel.txt installed. With STUDY, the stays of its real fixes are compared too.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import measure
import numpy as np
import polars as pl

import mdf
from mdf.places import clean_fixes, find_stays
from mdf.places.geometry import DEGREE, distance
from mdf.schema import TIME
from mdf.schema.places import POI_CATEGORIES
from mdf.study.writing.transaction import writing

EQUAL = {"radius": 100.0, "min_duration": 5.0, "max_gap": 15.0}  # trackintel's defaults
HERE = Path(__file__).parent


def made_up_fixes(count: int, people: int, period: int = 30) -> pl.DataFrame:
    """Stays of 40 to 200 fixes at 40 spots each, with straight journeys of 20 fixes and 8 m of noise."""
    rng, each, frames = np.random.default_rng(0), count // people, []
    for person in range(people):
        spots = rng.uniform(-6000, 6000, (40, 2))[rng.integers(1, 40, each // 60 + 1).cumsum() % 40]
        knots = np.column_stack([np.full(len(spots), 20), rng.integers(40, 200, len(spots))]).cumsum() - 20
        north, east = (
            np.interp(np.arange(each), knots, axis.repeat(2)) + rng.normal(0, 8, each) for axis in spots.T
        )
        columns = {
            "participant": f"p{person:04}",
            "time": pl.Series(1_520_000_000_000 + np.arange(each) * period * 1000).cast(TIME),
            "latitude": 45 + north / DEGREE,
            "longitude": 9 + east / DEGREE * 2**0.5,
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames, rechunk=True)


def peer_stays(python: str, fixes: pl.DataFrame, folder: Path) -> tuple[pl.DataFrame, float]:
    source, out = folder / "fixes.parquet", folder / "stays.parquet"
    fixes.select("participant", pl.col("time").dt.cast_time_unit("ns"), "^l.*itude$").write_parquet(source)
    command = [python, HERE / "peers/trackintel_stays.py", source, out, *map(str, EQUAL.values())]
    seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])
    return pl.read_parquet(out).cast({"start": TIME, "end": TIME}), seconds


def agreement(fixes: pl.DataFrame, ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    def holding(stays: pl.DataFrame) -> pl.DataFrame:
        rows = fixes.select("participant", "time").sort("time", "participant")
        joined = rows.join_asof(
            stays.sort("start"), left_on="time", right_on="start", by="participant", check_sortedness=False
        )
        return joined.select(pl.when(pl.col("time") < pl.col("end")).then(pl.col("latitude", "longitude")))

    mine, peers = holding(ours), holding(theirs)
    apart = distance(*mine.to_numpy().T, *peers.to_numpy().T)
    in_ours, in_theirs = mine["latitude"].is_not_null(), peers["latitude"].is_not_null()
    return (
        f"stays: mdf {ours.height:,}, trackintel {theirs.height:,}. Fixes in a stay for both or neither: "
        f"{(in_ours == in_theirs).mean():.1%}, mdf alone: {(in_ours & ~in_theirs).mean():.1%}, "
        f"trackintel alone: {(in_theirs & ~in_ours).mean():.1%}. "
        f"Centres {np.nanmedian(apart):.1f} m apart (median)."
    )


def compare_real(peer: str, study: Path, folder: Path) -> None:
    real = clean_fixes(mdf.open(study).table("location"))
    # trackintel drops a stay that ends in a gap, but keeps one that ends a participant's data.
    stretch = (pl.col("time").diff().dt.total_seconds() > 60 * EQUAL["max_gap"]).fill_null(False).cum_sum()
    cut = real.with_columns(participant=pl.format("{}-{}", "participant", stretch))
    for name, fixes in (("Real", real), ("Real, cut at gaps,", cut)):
        print(name, agreement(fixes, find_stays(fixes, **EQUAL), peer_stays(peer, fixes, folder)[0]))


def speed(peer: str | None, study: Path | None, folder: Path) -> None:
    fixes = made_up_fixes(1_000_000, 20)
    find_stays(fixes.head(1000))  # loads the compiled kernels
    frames = {
        "polars": fixes,
        "pandas": fixes.to_pandas(),
        "shuffled": fixes.sample(fraction=1, shuffle=True),
    }
    seconds = {}
    for name, frame in frames.items():
        started = time.perf_counter()
        stays = find_stays(frame, **EQUAL)
        seconds[f"mdf, {name}"] = time.perf_counter() - started
    if peer:
        theirs, seconds["trackintel"] = peer_stays(peer, fixes, folder)
        print("Made-up", agreement(fixes, stays, theirs))
    for name, taken in seconds.items():
        ratio = f"{seconds['trackintel'] / taken:7.0f} times trackintel" if peer else ""
        print(f"{name:15}{taken:8.3f} s {fixes.height / taken:12,.0f} fixes/s {ratio}")
    if peer and study:
        compare_real(peer, study, folder)


def prepare(folder: Path, people: int) -> None:
    import geopandas

    with writing(folder / "study", create=True) as writer:
        writer.set_timezone("Europe/Rome")
        fixes = made_up_fixes(10_000_000, people, period=10 if people == 1 else 300)
        writer.replace("location", fixes.with_columns(accuracy=12.0, fix_time="time", device="participant"))
    rng, count = np.random.default_rng(0), 1_000_000
    points = geopandas.points_from_xy(rng.normal(9, 0.3, count), rng.normal(45, 0.2, count), crs="EPSG:4326")
    pois = geopandas.GeoDataFrame({"category": rng.choice(POI_CATEGORIES, count)}, geometry=points)
    pois.to_parquet(folder / "pois.parquet")


def memory(folder: Path) -> None:
    for people in (1, 1000):
        own = folder / str(people)
        measure.run(sys.executable, __file__, "--prepare", own, people)
        cost = measure.mdf("places", own / "study", "--pois", own / "pois.parquet")
        print(f"mdf places, 10 million fixes of {people:4} people, 1 million POIs: {cost}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--study", type=Path)
    parser.add_argument("--part", choices=["speed", "memory"])
    parser.add_argument("--prepare", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.prepare:
        prepare(Path(arguments.prepare[0]), int(arguments.prepare[1]))
        return
    with tempfile.TemporaryDirectory() as scratch:
        # Memory comes first, as a child's peak counts from its parent's size.
        if arguments.part != "speed":
            memory(Path(scratch))
        if arguments.part != "memory":
            speed(arguments.peer, arguments.study, Path(scratch))


if __name__ == "__main__":
    main()
