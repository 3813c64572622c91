"""`mdf simulate`."""

from pathlib import Path
from typing import Annotated

import typer


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder to write into.")],
    participants: Annotated[int, typer.Option(help="How many people take part.")] = 8,
    days: Annotated[int, typer.Option(help="How long the study lasts.")] = 10,
    seed: Annotated[int, typer.Option(help="The same seed gives the same bytes.")] = 0,
) -> None:
    """Write a made-up study in ContextKit's raw format, with its ground truth."""
    import shlex

    from mdf import simulator

    made = simulator.simulate(folder, participants=participants, days=days, seed=seed)
    typer.echo(
        f"Wrote {made.upload_count:,} uploads to {made.uploads}: {made.lines:,} lines, "
        f"{made.zipped_bytes / 1e6:,.0f} MB zipped, {made.unpacked_bytes / 1e6:,.0f} MB unpacked."
    )
    options = ["--study", made.folder / "study", "--roster", made.roster, "--timezone", made.timezone]
    typer.echo("Next: " + shlex.join(map(str, ["mdf", "ingest", made.uploads, *options])))
