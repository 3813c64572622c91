"""The protocol `events`: the leaderboard's run on a DGB file, and the cost of a large made-up log.

    python benchmarks/events.py leaderboard ml_uci.csv [--seeds 5]
    python benchmarks/events.py large [--events 5000000] [--nodes 100000]

Each step is a process of its own, with its wall time and peak memory. The first run after an install also
compiles the features. Run it on a quiet machine.
"""

import argparse
import json
import tempfile
from pathlib import Path

import measure
import numpy as np
import polars as pl

PUBLISHED = {"ap_random": 0.9735, "ap_historical": 0.9396, "ap_inductive": 0.8361}  # the best on UCI
REPEAT_SHARE = 0.5
YEAR_SECONDS = 365 * 86_400


def write_log(file: Path, events: int, nodes: int) -> None:
    """Half the events join two random nodes, and the others answer a recent event."""
    random = np.random.default_rng(0)
    source, destination = random.integers(1, nodes + 1, (2, events))
    answers = np.flatnonzero(random.random(events) < REPEAT_SHARE)
    answered = np.maximum(answers - random.geometric(1e-3, len(answers)), 0)
    source[answers], destination[answers] = destination[answered], source[answered]
    seconds = np.sort(random.integers(0, YEAR_SECONDS, events))
    rows = pl.DataFrame({"u": source, "i": destination, "ts": seconds}).with_columns(label=0)
    rows.with_columns(idx=pl.int_range(1, events + 1)).with_row_index("").write_csv(file)


def bench(study: Path, label: str, *arguments: object) -> None:
    """Run `mdf bench`, and print its cost and each model's scores with their intervals."""
    file = study.with_name("result.json")
    print(f"{label:34} {measure.mdf('bench', 'links', study, '--out', file, *arguments)}", flush=True)
    for result in json.loads(file.read_bytes())["results"]:
        cells = (
            "{:.4f} [{:.4f}, {:.4f}]".format(value, *result["intervals"].get(name) or (np.nan, np.nan))
            for name, value in result["metrics"].items()
        )
        print(f"  {result['model']:9}", *cells, sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    runs = parser.add_subparsers(dest="run", required=True)
    leaderboard, large = runs.add_parser("leaderboard"), runs.add_parser("large")
    leaderboard.add_argument("file", type=Path)
    leaderboard.add_argument("--seeds", type=int, default=5)
    large.add_argument("--events", type=int, default=5_000_000)
    large.add_argument("--nodes", type=int, default=100_000)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        study, file = Path(folder, "study"), Path(folder, "ml_made_up.csv")
        if arguments.run == "large":
            write_log(file, arguments.events, arguments.nodes)
        else:
            file = arguments.file
        print(f"{'ingest':34} {measure.mdf('ingest', file, '--format', 'dgb', '--study', study)}", flush=True)
        if arguments.run == "large":
            bench(study, "bench")
            return
        seeds = ("--seeds", arguments.seeds)
        bench(study, "bench", *seeds)
        random_alone = ("--models", "lightgbm", "--option", "settings=historical_weight=0")
        bench(study, "bench, on random negatives alone", *seeds, *random_alone)
        print("Best published on UCI:", *(f"{name} {value}" for name, value in PUBLISHED.items()))


if __name__ == "__main__":
    main()
