"""`mdf simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf.platforms import command_line


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder to write into.")],
    participants: Annotated[int, Option(help="How many people take part.")] = 8,
    days: Annotated[int, Option(help="How long the study lasts.")] = 10,
    seed: Annotated[int, Option(help="The same seed gives the same bytes.")] = 0,
) -> None:
    """Write a made-up study in ContextKit's raw format, with its ground truth."""
    made = mdf.simulate(folder, participants=participants, days=days, seed=seed)
    print(
        f"Wrote {made.upload_count:,} uploads to {made.uploads}: {made.lines:,} lines, "
        f"{made.zipped_bytes / 1e6:,.0f} MB zipped, {made.unpacked_bytes / 1e6:,.0f} MB unpacked."
    )
    options = ["--study", made.folder / "study", "--roster", made.roster, "--timezone", made.timezone]
    print("Next: " + command_line("mdf", "ingest", made.uploads, *options))
