"""`mdf demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import mdf


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to put it.")] = Path("mdf-demo"),
) -> None:
    """Run every step on a simulated study."""
    mdf.demo(folder)
