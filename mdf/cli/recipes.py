"""`mdf run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf.cli.options import Scheduler, pairs


def run(
    recipe: Annotated[
        str, Argument(metavar="RECIPE", help="A TOML file, or one of: mdf-paper, deepapp, nightly, release.")
    ],
    study: Annotated[Path | None, Option(metavar="DIR", help="Default: the recipe's, or `study`.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: the recipe's, or `results`.")] = None,
    setting: Annotated[
        list[str] | None, Option("--set", metavar="STEP.KEY=VALUE", help="Override one key of a step.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Run every step, changed or not.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Run a recipe's steps, skipping those that have not changed."""
    from mdf.recipes.recipe import toml_value

    settings = {key: toml_value(value) for key, value in pairs("--set", setting).items()}
    result = mdf.run(
        recipe, study=study, out=out, settings=settings, force=force, scheduler=scheduler, say=print
    )
    print(f"\nThe results, and the record of how they were made, are in {result.out}.")
