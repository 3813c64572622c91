"""`mdf preload STUDY PARTICIPANT --model FILE`, or the same with `python -m apps.phone` in a checkout."""

import json
import math
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf import MdfError
from mdf.support import run_command

from .memory import POLICIES, Cost, Costs, Memory, read_costs


def main(
    study: Annotated[Path, Argument(metavar="STUDY", help="The study folder.")],
    participant: Annotated[str, Argument(metavar="PARTICIPANT", help="Whose log drives the phone.")],
    model: Annotated[
        Path | None, Option(metavar="FILE", help="From `mdf train apps`, or its ONNX or LiteRT file.")
    ] = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Ask this server, with the credential in MDF_CREDENTIAL.")
    ] = None,
    first_day: Annotated[
        datetime | None,
        Option("--from", formats=["%Y-%m-%d"], metavar="DAY", help="Default: the last third of active days."),
    ] = None,
    budget_mb: Annotated[float, Option(help="The memory for apps.")] = 400,
    app_mb: Annotated[float, Option(help="An app's memory.")] = Cost.memory_mb,
    cold_ms: Annotated[float, Option(help="A launch from storage.")] = Cost.cold_ms,
    warm_ms: Annotated[float, Option(help="A launch from memory.")] = Cost.warm_ms,
    costs: Annotated[
        Path | None, Option(metavar="CSV", help="Single apps' costs: app,memory_mb,cold_ms,warm_ms.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Simulate a phone that preloads the apps that DeepAPP predicts, beside least-recently-used caching."""
    if (model is None) == (server is None):
        raise MdfError("Give either --model FILE or --server URL.")
    if not 0 < budget_mb < math.inf:
        raise MdfError(f"--budget-mb takes a number over 0, not {budget_mb:g}.")
    default = Cost(app_mb, cold_ms, warm_ms)
    assumed = read_costs(costs, default) if costs else Costs(default, {})
    from mdf.tasks.apps import participant_log

    from .agents import from_file, from_server
    from .replay import as_text, run_phone, summary

    opened = mdf.open(study)
    source = from_file(model) if model else from_server(server or "", participant)
    day = first_day.date() if first_day else None
    log = participant_log(opened, participant, source.slot_minutes, source.context, day)
    memories = [Memory(policy, budget_mb, assumed) for policy in POLICIES]
    run_phone(log, source.agent, memories)
    report = summary(log, source.kind, memories)
    print(json.dumps(report, indent=1, allow_nan=False) if as_json else as_text(report))


if __name__ == "__main__":
    run_command(main)
