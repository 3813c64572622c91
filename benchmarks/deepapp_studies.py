"""What each of DeepAPP's modules adds, and the paper's other studies: deepapp_studies.py STUDY.

Prints Markdown tables. A variant that changes only the online stage reuses the trained general agent.
"""

import argparse
import resource
import time
from dataclasses import replace
from functools import partial

import mdf
from mdf.deepapp.agent import Agent
from mdf.deepapp.settings import PRESETS
from mdf.tasks.apps.agent import answers, default, trained
from mdf.tasks.apps.interface import Fitted
from mdf.tasks.apps.options import Options
from mdf.tasks.apps.protocols import split
from mdf.tasks.task import Evaluation

ONLINE = {
    "Default": {},
    "Without the critic": {"critic": False},
    "Without online updates": {"online": False},
    "Without general updates": {"general_rate": 0.0},
    **{f"K = {count}": {"neighbours": count} for count in (2, 4, 64)},
    "p = 0.01": {"eta_decrease": 0.01},
    **{f"Fixed eta = {eta}": {"eta": eta, "eta_decrease": 0.0} for eta in (0.1, 0.7)},
}
RETRAINED = {
    "Without context": {"context": False},
    "Without the general agent": {"agent": ("general=false",)},
}
DATA = {
    "Without POIs": {"pois": False},
    **{f"Slots of {minutes} min": {"slot_minutes": minutes} for minutes in (1, 15, 30)},
    **{f"Without {count} dominant apps": {"dominant_apps": count} for count in (1, 3, 10)},
}


def report(name: str, evaluation: Evaluation, seconds: float) -> None:
    scores = " | ".join(f"{value:.3f}" for value in evaluation.estimate.metrics.values())
    print(f"| {name} | {scores} | {seconds:.0f} |", flush=True)


def studies(study: mdf.Study, protocol: str, options: Options, seed: int, variants: dict[str, dict]) -> None:
    started = time.process_time()
    replayed = split(study, protocol, seed, options)
    past, settings = replayed.past, PRESETS["deepapp"]
    general = trained(past, settings)
    if general is None:
        raise SystemExit(f"The training days leave {protocol} nothing to learn from.")
    print(f"\n{protocol}: reading and training took {time.process_time() - started:.0f} CPU s\n")
    print("| Variant | Precision | Recall | F1 | CPU s |\n|---|---|---|---|---|")
    by_day = []
    for name, changes in ONLINE.items():
        started = time.process_time()
        agent = Agent(
            general.weights, replace(settings, **changes), general.goal, len(past.senses.inputs), seed
        )
        fitted = Fitted(partial(answers, agent, past.apps))
        evaluation = replayed.evaluate(lambda _, fitted=fitted: fitted)
        report(name, evaluation, time.process_time() - started)
        by_day = by_day or evaluation.details["by_day"]
    for name, changes in variants.items():
        started = time.process_time()
        evaluation = split(study, protocol, seed, replace(options, **changes)).evaluate(default)
        report(name, evaluation, time.process_time() - started)
    print("\nF1 on the first seven test days:", ", ".join(f"{day['f1']:.3f}" for day in by_day[:7]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument(
        "--protocols", nargs="+", default=["slots", "active-slots"], choices=["slots", "active-slots"]
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--validate", action="store_true", help="score the last training days, not the test days"
    )
    parser.add_argument("--all", action="store_true", help="also POIs, slot lengths and dominant apps")
    arguments = parser.parse_args()
    study, variants = mdf.open(arguments.study), RETRAINED | (DATA if arguments.all else {})
    for protocol in arguments.protocols:
        studies(study, protocol, Options(validate=arguments.validate), arguments.seed, variants)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
