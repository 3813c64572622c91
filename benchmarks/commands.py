"""Time and peak memory of mdf's commands, and their growth from a study to one ten times as large.

python benchmarks/commands.py [--shapes A,B] [--commands A,B|all] [--scale S] [--cold] [--keep FOLDER]

Each command is a process of its own, so imports count. By default a shape runs the commands that it strains.
The context commands need `--scale 2.5` on the simulated shape, for enough nights to find homes.
It exits with 1 if CPU time or memory grows faster than the input. `download` needs the network; `demo` and
`run` are made of the commands here.
"""

import argparse
import os
import resource
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import measure

GROWTH, ZONE = 10, "Europe/Rome"
SHAPES_SCRIPT = Path(__file__).resolve().with_name("shapes.py")
TASKS = ("links", "context", "pcars", "apps")
COMMANDS = {
    "info": "info study",
    "export": "export study location --out location.csv",
    "places": "places study",
    "features": "features study --out features.parquet",
    "context": "context study --out minutes.parquet",
    "graph": "graph study --out graph.csv",
    "report": "report study --out report.html",
    **{f"bench-{task}": f"bench {task} study" for task in TASKS},
    **{f"train-{task}": f"train {task} study --out {task}.model" for task in TASKS},
    **{f"predict-{task}": f"predict {task}.model study --out {task}.parquet" for task in TASKS},
    "convert": "convert apps.model --to onnx --out apps.onnx",
    "release": "release study --out public",
    "audit": "audit public",
    "withdraw": "withdraw study {first} --yes",
}
NEEDS = {"audit": "release", "convert": "train-apps"} | {f"predict-{task}": f"train-{task}" for task in TASKS}
NEEDS |= dict.fromkeys(["bench-context", "train-context"], "places")


class Shape(NamedTuple):
    """The larger study, of which `grows` is cut to a tenth for the smaller one."""

    people: int
    days: int
    gps_seconds: int  # 0: from the simulator
    grows: str
    commands: str


SHAPES = {
    "simulated": Shape(4, 20, 0, "days", "info,report"),
    "long": Shape(1, 1000, 300, "days", "places,features,report,bench-pcars"),
    "wide": Shape(1000, 3, 900, "people", "places,features,graph"),
    "dense": Shape(2, 20, 1, "days", "export,places,features"),
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost_of(*lines: str) -> Cost:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    costs = [measure.mdf(*line.split()) for line in lines]
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Cost(sum(cost.seconds for cost in costs), cpu_seconds, max(cost.megabytes for cost in costs))


def build(shape: Shape) -> dict[str, Cost]:
    """Make `study` in the current folder. Another process makes the data: a child's peak starts at ours."""
    if not shape.gps_seconds:
        return {
            "simulate": cost_of(f"simulate raw --participants {shape.people} --days {shape.days}"),
            "ingest": cost_of(f"ingest raw/uploads --study study --roster raw/roster.csv --timezone {ZONE}"),
        }
    measure.run(sys.executable, SHAPES_SCRIPT, ".", shape.people, shape.days, shape.gps_seconds)
    files = sorted(Path().glob("*.parquet"))
    return {"import": cost_of(*(f"import {f.stem} {f} --study study --timezone {ZONE}" for f in files))}


def costs_in(folder: Path, shape: Shape, commands: list[str]) -> dict[str, Cost]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.chdir(folder)
    costs = build(shape)
    first = min(Path("study/location").iterdir()).stem.rpartition("=")[2]
    return costs | {name: cost_of(COMMANDS[name].format(first=first)) for name in commands}


def chosen(names: str, shape: Shape) -> list[str]:
    """The commands in working order, with those that they need, and none that the shape cannot run."""
    wanted = set(COMMANDS) if names == "all" else set(names.split(","))
    if unknown := wanted - set(COMMANDS):
        sys.exit(f"No such command: {', '.join(sorted(unknown))}. Choose from {', '.join(COMMANDS)}.")
    while needed := {NEEDS[name] for name in wanted & set(NEEDS)} - wanted:
        wanted |= needed
    if shape.people < 8:  # too few ties to hide any
        wanted = {name for name in wanted if name != "graph" and not name.endswith("links")}
    return [name for name in COMMANDS if name in wanted]


def compare(name: str, settings: argparse.Namespace, scratch: Path) -> bool:
    """Print one shape's table. Returns whether everything grew no faster than the input."""
    shape = SHAPES[name]
    size = max(round(getattr(shape, shape.grows) * settings.scale / GROWTH), 1)
    commands = chosen(settings.commands or shape.commands, shape)
    small, large = (
        costs_in(scratch / f"{name}-{times}x", shape._replace(**{shape.grows: size * times}), commands)
        for times in (1, GROWTH)
    )
    print(f"\n{name}: {size:,} and {size * GROWTH:,} {shape.grows}")
    print(f"{'':16}" + "".join(f"{title:>25}" for title in ("seconds", "CPU seconds", "MB")))
    for command in small:
        cells = (
            f"{a:10.1f}{b:8.1f}{b / a:6.1f}x" for a, b in zip(small[command], large[command], strict=True)
        )
        print(f"{command:16}{''.join(cells)}", flush=True)
    return all(large[name][part] <= GROWTH * small[name][part] for name in small for part in (1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shapes", default=",".join(SHAPES), help="default: %(default)s")
    parser.add_argument("--commands", help=f"all, or some of: {', '.join(COMMANDS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies both sizes")
    parser.add_argument("--cold", action="store_true", help="start with no compiled kernels")
    parser.add_argument("--keep", type=Path, help="leave the studies here, as SHAPE-1x and SHAPE-10x")
    settings = parser.parse_args()
    if unknown := set(settings.shapes.split(",")) - set(SHAPES):
        parser.error(f"No such shape: {', '.join(sorted(unknown))}.")
    with tempfile.TemporaryDirectory() as scratch:
        if settings.cold:
            os.environ["NUMBA_CACHE_DIR"] = str(Path(scratch, "kernels"))
        folder = (settings.keep or Path(scratch)).resolve()
        is_linear = [compare(name, settings, folder) for name in settings.shapes.split(",")]
    sys.exit(0 if all(is_linear) else "Something grew faster than its input.")


if __name__ == "__main__":
    main()
