"""Score the `home` label on StudentLife, against the campus building that Wi-Fi put each phone in.

python benchmarks/places_home.py STUDY wifi_buildings.csv.gz

It then thins the fixes into trip logs, and counts the homes that are still found.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import mdf
from mdf.places import PlaceModel, clean_fixes
from mdf.places.geometry import DEGREE, distance
from mdf.schema import TIME

ZONE = "America/New_York"


def answer_key(buildings: Path) -> pl.DataFrame:
    """The rows of those whose commonest night building has half of their night rows and 20 nights."""
    rows = pl.read_csv(buildings).with_columns((pl.col("time") * 1000).cast(TIME))
    local = pl.col("time").dt.convert_time_zone(ZONE)
    homes = (
        rows.filter(local.dt.hour() < 6)
        .group_by("participant", home="building")
        .agg(rows=pl.len(), nights=local.dt.date().n_unique())
        .filter(pl.col("rows") >= pl.sum("rows").over("participant") / 2, pl.col("nights") >= 20)
    )
    return rows.join(homes, on="participant").select(
        "participant", "time", is_home=pl.col("building") == pl.col("home")
    )


def labelled(study: mdf.Study, key: pl.DataFrame) -> pl.DataFrame:
    labels = study.table("labels").collect().sort("start")
    rows = key.filter(pl.col("participant").is_in(study.participants)).sort("time")
    found = rows.join_asof(labels, left_on="time", right_on="start", by="participant", check_sortedness=False)
    return found.with_columns(label=pl.when(pl.col("time") < pl.col("end")).then("label"))


def scores(rows: pl.DataFrame) -> dict[str, float]:
    said, true = rows["label"].eq_missing("home"), rows["is_home"]
    hits, guesses, answers = (float(mask.sum()) for mask in (said & true, said, true))
    return {"precision": hits / guesses, "recall": hits / answers, "f1": 2 * hits / (guesses + answers)}


def trip_logs(fixes: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The fixes at the ends of each step over 100 m: as they are, and with some moved off at random."""
    lat, lon = fixes["latitude"].to_numpy(), fixes["longitude"].to_numpy()
    is_move = distance(lat[:-1], lon[:-1], lat[1:], lon[1:]) > 100
    arrives, leaves = np.r_[True, is_move], np.r_[is_move, True]
    random = np.random.default_rng(0)

    def moved(metres: np.ndarray) -> pl.DataFrame:
        angle, share = random.uniform(0, 2 * np.pi, len(lat)), np.sqrt(random.uniform(0, 1, len(lat)))
        north, east = (metres * share * side / DEGREE for side in (np.cos(angle), np.sin(angle)))
        rows = fixes.with_columns(latitude=lat + north, longitude=lon + east / np.cos(np.radians(lat)))
        return rows.filter(arrives | leaves).drop("accuracy")

    return {
        "from door to door": moved(np.zeros(len(lat))),
        "starting up to 400 m off": moved(400 * ~arrives),
        "every fix up to 200 m off": moved(np.full(len(lat), 200)),
    }


def homes_in_trip_logs(study: mdf.Study) -> None:
    def homes(fixes: pl.DataFrame) -> pl.DataFrame:
        return PlaceModel.fit(fixes, timezone=ZONE).homes.filter(kind="home")

    full = homes(fixes := clean_fixes(study.table("location")))
    for name, thinned in trip_logs(fixes).items():
        both = full.join(homes(thinned), on="participant")
        apart = distance(*both.select("latitude", "longitude", "^l.*_right$").to_numpy().T)
        print(f"Trips, {name}: {both.height} of {full.height} homes, {(apart <= 100).sum()} within 100 m")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("buildings", type=Path)
    arguments = parser.parse_args()
    key = answer_key(arguments.buildings)
    with tempfile.TemporaryDirectory() as scratch:
        study = mdf.open(shutil.copytree(arguments.study, Path(scratch) / "study"))
        for method in ("nights", "paper"):
            mdf.find_places(study, home_method=method, forget=["settings", "zones", "homes"])
            rows = labelled(study, key)
            for name, part in (("all rows", rows), ("labelled rows", rows.drop_nulls("label"))):
                figures = "  ".join(f"{metric} {value:.3f}" for metric, value in scores(part).items())
                people = part["participant"].n_unique()
                print(f"{method:7}{name:14}{people:3} people {part.height:8,} rows  {figures}")
        homes_in_trip_logs(study)


if __name__ == "__main__":
    main()
