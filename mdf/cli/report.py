"""`mdf report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import mdf
from mdf.cli.options import Out, StudyArgument


def report(
    study: StudyArgument,
    out: Out,
    threshold: Annotated[
        float, Option(metavar="SHARE", help="The coverage, from 0 to 1, below which to exclude.")
    ] = 0.5,
    scores: Annotated[
        list[Path] | None, Option(metavar="FILE", help="What `mdf bench --json` printed. Repeatable.")
    ] = None,
) -> None:
    """Write one HTML page on the study's health and contents."""
    print(mdf.write_report(study, out, threshold=threshold, scores=scores or []))
