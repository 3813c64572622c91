"""`mdf ingest` against reading the same zips with zipfile, and against a pandas loader; and how the
memory of `mdf ingest` and `mdf import` grows.

Usage: python benchmarks/ingest.py [--participants 18] [--days 10] [--seed 0] [--repeats 3] [--rows 2000000]
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measure import mdf, run

JUST_READ = """
import pathlib, sys, zipfile
for path in pathlib.Path(sys.argv[1]).glob("*.zip"):
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            archive.read(name)
"""

# In a process of its own, since a child's peak memory is never less than its parent's.
WRITE_FIXES = """
import sys, numpy as np, polars as pl
rows, random = int(sys.argv[2]), np.random.default_rng(0)
with open(sys.argv[1], "wb") as file:
    for start in range(0, rows, 10**6):
        row = np.arange(start, min(start + 10**6, rows))
        times = pl.Series(1519862400000 + row // 300 * 60_000).cast(pl.Datetime("ms"))
        where = {"lat": 45 + random.random(len(row)), "lon": 9 + random.random(len(row))}
        pl.DataFrame({"participant": row % 300, "time": times, **where}).write_csv(
            file, include_header=not start, float_precision=6, datetime_format="%F %T"
        )
"""


def import_growth(scratch: Path, rows: int) -> None:
    fixes = scratch / "fixes.csv"
    for count in (rows, 10 * rows):
        run(sys.executable, "-c", WRITE_FIXES, fixes, count)
        cost = mdf("import", "location", fixes, "--study", scratch / str(count), "--timezone", "Europe/Rome")
        print(
            f"mdf import     {cost}  {count:,} rows, {fixes.stat().st_size / 1e9:.1f} GB of CSV", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"participants": 18, "days": 10, "seed": 0, "repeats": 3, "rows": 2_000_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        raw, out = Path(scratch, "raw"), Path(scratch, "out")
        uploads = raw / "uploads"
        ingest = (
            "ingest",
            uploads,
            "--study",
            out,
            "--roster",
            raw / "roster.csv",
            "--timezone",
            "Europe/Rome",
        )

        def simulate(participants: int) -> None:
            shutil.rmtree(raw, ignore_errors=True)
            mdf(
                "simulate",
                raw,
                "--participants",
                participants,
                "--days",
                settings.days,
                "--seed",
                settings.seed,
            )

        def best(*command: object, repeats: int = settings.repeats):
            costs = []
            for _ in range(repeats):
                shutil.rmtree(out, ignore_errors=True)
                costs.append(run(sys.executable, *command))
            return min(costs)

        simulate(settings.participants)
        floor = best("-c", JUST_READ, uploads)
        peer = best(Path(__file__).with_name("peers") / "pandas_loader.py", uploads, out)
        ours = best("-m", "mdf", *ingest)
        print(f"zipfile alone  {floor}")
        print(f"pandas loader  {peer}  {peer.seconds / ours.seconds:.1f} times mdf's time")
        print(f"mdf ingest     {ours}  {ours.seconds / floor.seconds:.2f} times zipfile's time")
        print(f"nothing new    {mdf(*ingest)}", flush=True)
        simulate(settings.participants * 10)
        larger = best("-m", "mdf", *ingest, repeats=1)
        time, memory = larger.seconds / ours.seconds, larger.megabytes / ours.megabytes
        print(f"10x the people {larger}  {time:.1f} times the time, {memory:.2f} times the memory")
        import_growth(Path(scratch), settings.rows)


if __name__ == "__main__":
    main()
