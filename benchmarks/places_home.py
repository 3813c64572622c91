"""Score the `home` label on StudentLife, against the campus building that Wi-Fi put each phone in.

python benchmarks/places_home.py STUDY wifi_buildings.csv.gz
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl

import mdf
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


if __name__ == "__main__":
    main()
