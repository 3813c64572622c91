"""The preloader on everyone's test days, with a model of the training days only: phone.py STUDY.

Prints a Markdown table. It is a simulation, under `mdf preload`'s default costs.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import mdf
from apps.phone.memory import POLICIES, Cost, Costs, LaunchTally, Memory
from apps.phone.replay import run_phone
from mdf.tasks.apps import participant_log
from mdf.tasks.apps.deepapp import DeepApp
from mdf.tasks.apps.options import Options
from mdf.tasks.apps.predictor import SlotPredictor
from mdf.tasks.apps.protocols import split
from mdf.tasks.training import TrainedModel

BUDGETS_MB = (200, 400, 800)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("--model", type=Path, help="keep the model in this file, or reuse it if it is there")
    arguments = parser.parse_args()
    study, kept, options = mdf.open(arguments.study), arguments.model, Options()
    if kept and kept.exists():
        predictor = mdf.load_model(kept).predictor
    else:
        data = split(study, "slots", 0, options).training_set
        predictor = SlotPredictor(DeepApp().fit(data).agent, data.encoder, None)
        if kept:
            TrainedModel("apps", "deepapp", predictor, {"seed": 0, "options": {}, "versions": {}}).save(kept)

    totals, days = defaultdict(LaunchTally), 0
    people = study.table("app_events").select("participant").unique().collect().to_series().sort()
    for participant in people:
        log = participant_log(study, participant, options.slot_minutes, predictor.senses.names)
        memories = [Memory(policy, budget, Costs(Cost(), {})) for budget in BUDGETS_MB for policy in POLICIES]
        run_phone(log, predictor.agent(), memories)
        days += len(log.days)
        for memory in memories:
            totals[memory.budget_mb, memory.policy] += memory.tally

    first = next(iter(totals.values()))
    print(f"{len(people)} people, {days} days, {first.launches:,} launches, {first.switches:,} switches")
    print(
        "| Budget, MB | Policy | In memory | Of switches | Preloaded | Time saved "
        "| Preloads a day | Wasted | Mean MB |"
    )
    print("|---" * 9 + "|")
    for (budget, policy), tally in totals.items():
        found = tally.metrics()
        shares = ("warm_share", "warm_share_of_switches", "preloaded_share", "saved_share")
        cells = [
            *(f"{found[name]:.1%}" for name in shares),
            f"{tally.preloads / days:.0f}",
            f"{found['wasted_preloads'] / tally.preloads:.0%}" if tally.preloads else "",
            f"{found['mean_mb']:.0f}",
        ]
        print(f"| {budget} | `{policy}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
