"""The commands that take a study through many steps, or make one up: `run`, `demo` and `simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf._utils.platforms import command_line
from mdf.cli.options import Scheduler, parse_pairs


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

    settings = {key: toml_value(value) for key, value in parse_pairs("--set", setting).items()}
    result = mdf.run(
        recipe, study=study, out=out, settings=settings, force=force, scheduler=scheduler, say=print
    )
    print(f"\nThe results, and the record of how they were made, are in {result.out}.")


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to put it.")] = Path("mdf-demo"),
) -> None:
    """Run every step on a simulated study."""
    mdf.demo(folder)


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder to write into.")],
    participants: Annotated[int, Option(help="How many people take part.")] = 8,
    days: Annotated[int, Option(help="How long the study lasts.")] = 10,
    seed: Annotated[int, Option(help="The same seed gives the same bytes.")] = 0,
    logging: Annotated[
        list[str] | None,
        Option(
            metavar="A,B", help="Log the same lives in these styles: timer, change, bursts, movement or all."
        ),
    ] = None,
) -> None:
    """Write a made-up study in ContextKit's raw format or other logging styles, with its ground truth."""
    made = mdf.simulate(folder, participants=participants, days=days, seed=seed, logging=logging or ())
    if made.recipes:
        print(f"Wrote {made.lines:,} lines of logs to {made.folder}: {made.unpacked_bytes / 1e6:,.0f} MB.")
        for recipe in made.recipes.values():
            print("Next: " + command_line("mdf", "run", recipe))
        return
    print(
        f"Wrote {made.upload_count:,} uploads to {made.uploads}: {made.lines:,} lines, "
        f"{made.zipped_bytes / 1e6:,.0f} MB zipped, {made.unpacked_bytes / 1e6:,.0f} MB unpacked."
    )
    options = ["--study", made.folder / "study", "--roster", made.roster, "--timezone", made.timezone]
    print("Next: " + command_line("mdf", "ingest", made.uploads, *options))
