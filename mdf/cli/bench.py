"""`mdf bench`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf.cli.options import Json, Seed, StudyArgument, TaskOptions, pairs, show
from mdf.tasks.registry import TASKS


def bench(
    task: Annotated[str, Argument(metavar="TASK", help=f"One of: {', '.join(TASKS)}.")],
    study: StudyArgument,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="Default: the one that leaks least on this study.")
    ] = None,
    models: Annotated[
        str | None, Option(metavar="A,B", help="Model names, or `all`. Default: the quick set.")
    ] = None,
    seed: Seed = 0,
    option: TaskOptions = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Write the test predictions, as .csv or .parquet.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Write tables (.md, .tex), a plot (.png, .svg, .pdf) or .json. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train and score models on a task, all under the same splits."""
    result = mdf.bench(
        task,
        study,
        protocol=protocol,
        models=models,
        seed=seed,
        options=pairs("--option", option),
        predictions=predictions,
        out=out or (),
    )
    show(result, as_json)
