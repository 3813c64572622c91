"""`python -m apps.phone STUDY PARTICIPANT --model FILE`."""

import math
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf import MdfError
from mdf.cli.options import Json, StudyArgument, print_json
from mdf.support import run_command

from .costs import Cost, Costs, read_costs
from .memory import POLICIES, Memory
from .report import as_text, summary


def main(
    study: StudyArgument,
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
    json: Json = False,
) -> None:
    """Simulate a phone that preloads the apps that DeepAPP predicts, beside least-recently-used caching."""
    if (model is None) == (server is None):
        raise MdfError("Give either --model FILE or --server URL.")
    if not 0 < budget_mb < math.inf:
        raise MdfError(f"--budget-mb takes a number over 0, not {budget_mb:g}.")
    default = Cost(app_mb, cold_ms, warm_ms)
    assumed = read_costs(costs, default) if costs else Costs(default, {})
    from .running import run_phone
    from .sensing import sense
    from .sources import from_file, from_server

    opened = mdf.open(study)
    source = from_file(model) if model else from_server(server or "", participant)
    day = first_day.date() if first_day else None
    sensed = sense(opened, participant, source.slot_minutes, source.context, day)
    memories = [Memory(policy, budget_mb, assumed) for policy in POLICIES]
    run_phone(sensed, source.agent, memories)
    report = summary(sensed, source.kind, memories)
    if json:
        print_json(report)
    else:
        print(as_text(report))


if __name__ == "__main__":
    run_command(main)
