"""`mdf release` against `mdf ingest`, on one simulated study.

Usage: python benchmarks/release.py [--participants 18] [--days 10]
"""

import argparse
import tempfile
from pathlib import Path

from measure import mdf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--participants", type=int, default=18)
    parser.add_argument("--days", type=int, default=10)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        raw, study, public = (Path(scratch, name) for name in ("raw", "study", "public"))
        mdf("simulate", raw, "--participants", settings.participants, "--days", settings.days)
        ingest = mdf(
            "ingest",
            raw / "uploads",
            "--study",
            study,
            "--roster",
            raw / "roster.csv",
            "--timezone",
            "Europe/Rome",
        )
        print(f"ingest   {ingest}")
        places = mdf("places", study, "--pois", raw / "pois.geojson", "--zones", raw / "zones.geojson")
        print(f"places   {places}")
        release = mdf("release", study, "--out", public)
        print(f"release  {release}  {release.seconds / ingest.seconds:.2f} times the ingest's time")
        print(f"audit    {mdf('audit', public)}")
        print(f"withdraw {mdf('withdraw', study, 'p01', '--yes')}")


if __name__ == "__main__":
    main()
