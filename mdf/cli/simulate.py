"""`mdf simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf._utils.platforms import command_line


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
