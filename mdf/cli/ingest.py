"""`mdf ingest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf.cli.options import (
    Columns,
    Json,
    Key,
    PhoneRegion,
    Scheduler,
    StudyOption,
    Timezone,
    Yes,
    asking,
    pairs,
    show,
)
from mdf.readers import FORMATS


def ingest(
    study: StudyOption,
    sources: Annotated[
        list[Path] | None,
        Argument(
            metavar="SOURCE...",
            help="Zips, folders or unpacked logs. With none, it only corrects and restores.",
        ),
    ] = None,
    format: Annotated[str, Option(metavar="NAME", help=f"One of: {', '.join(FORMATS)}.")] = "contextkit",
    roster: Annotated[Path | None, Option(metavar="CSV", help="Maps installs to participants.")] = None,
    timezone: Timezone = None,
    config: Annotated[
        Path | None, Option(metavar="JSON", help="The app's configuration, if its log names are not MDF's.")
    ] = None,
    phone_region: PhoneRegion = None,
    column: Columns = None,
    key: Key = None,
    scheduler: Scheduler = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Add raw uploads to a pseudonymised study, or correct its roster, zone or region."""
    summary = mdf.ingest(
        sources or [],
        study,
        format=format,
        roster=roster,
        timezone=timezone,
        config=config,
        phone_region=phone_region,
        columns=pairs("--column", column),
        key=key,
        scheduler=scheduler,
        confirm=asking(yes),
    )
    show(summary, as_json)
