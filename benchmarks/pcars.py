"""App recommendation: memory at Frappe's size, and our default against the paper's network.

python benchmarks/pcars.py [STUDY]

STUDY holds the app uses for the comparison, under its default protocol. Default: the generated table.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import measure
import numpy as np
import polars as pl

import mdf
from mdf.tasks.pcars.data.inputs import Options
from mdf.tasks.pcars.task import TASK

ROWS, USERS, APPS = 96_203, 957, 4_082


def frappe_like(seed: int = 0) -> pl.DataFrame:
    """A table of Frappe's size, in which people keep to some apps, each with a favourite part of the day."""
    random = np.random.default_rng(seed)
    activity, fame = random.lognormal(0, 1.2, USERS), 1 / np.arange(3, APPS + 3)
    user = random.choice(USERS, ROWS, p=activity / activity.sum())
    installed = np.array([random.choice(APPS, 40, replace=False, p=fame / fame.sum()) for _ in range(USERS)])
    item = installed[user, (random.geometric(0.15, ROWS) - 1) % 40]
    user[:USERS], item[:APPS] = np.arange(USERS), np.arange(APPS)
    weekday = random.integers(7, size=ROWS)
    return pl.DataFrame(
        {
            "user": user,
            "item": item,
            "daytime": np.where(random.random(ROWS) < 0.4, item % 7, random.integers(7, size=ROWS)),
            "weekday": weekday,
            "isweekend": np.where(weekday > 4, "weekend", "workday"),
            "homework": random.choice(["unknown", "home", "work"], ROWS, p=[0.8, 0.15, 0.05]),
            "weather": random.integers(9, size=ROWS),
            "country": user % 80,
            "city": user % 233,
        }
    )


def compare(study: Path) -> None:
    """Training alone is timed, on the same uses, after the imports and mdf's compiled kernels are ready."""
    from mdf.tasks.pcars.models.network import SampleNetwork
    from mdf.tasks.pcars.models.ranker import Ranker

    experiment, seconds = TASK.prepare(mdf.open(study), None, 0, Options()), {}
    for name, kind in (("lightgbm", Ranker), ("network", SampleNetwork)):

        class Timed(kind):
            def fit(self, data, name=name, kind=kind):
                if kind is Ranker:
                    kind().fit(replace(data, uses=data.uses[:100]))
                started = time.perf_counter()
                super().fit(data)
                seconds[name] = time.perf_counter() - started
                return self

        mrr = experiment.evaluate(Timed, 0).estimate.metrics["mrr"]
        print(f"{name:9} trains in {seconds[name]:6.1f} s, MRR {mrr:.3f}", flush=True)
    print(f"lightgbm trains {seconds['network'] / seconds['lightgbm']:.1f} times faster (target: 5)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", type=Path)
    study = parser.parse_args().study
    with tempfile.TemporaryDirectory() as scratch:
        table, generated = Path(scratch, "frappe.csv"), Path(scratch, "study")
        frappe_like().write_csv(table, separator="\t")
        measure.mdf("ingest", table, "--format", "frappe", "--study", generated)
        cost = measure.mdf("bench", "pcars", generated)
        print(f"{ROWS:,} rows, {APPS:,} apps, ranked in full: {cost} (limit: 2,048 MB)", flush=True)
        compare(study or generated)


if __name__ == "__main__":
    main()
