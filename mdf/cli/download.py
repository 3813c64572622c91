"""`mdf download`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf.readers.data_sets import DATA_SETS


def download(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of: {', '.join(DATA_SETS)}.")],
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="Default: your cache folder.")] = None,
    mirror: Annotated[str | None, Option(metavar="URL", help="Another address that has the files.")] = None,
) -> None:
    """Fetch and verify a public data set, or learn where to get it."""
    print(mdf.download(name, folder, mirror=mirror))
