"""`mdf ingest` and `mdf info`."""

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
    StudyArgument,
    StudyOption,
    Timezone,
    pairs,
    print_json,
)
from mdf.readers import FORMATS


def ingest(
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Zips, folders or unpacked logs.")],
    study: StudyOption,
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
    as_json: Json = False,
) -> None:
    """Add raw uploads to a pseudonymised study."""
    summary = mdf.ingest(
        sources,
        study,
        format=format,
        roster=roster,
        timezone=timezone,
        config=config,
        phone_region=phone_region,
        columns=pairs("--column", column),
        key=key,
        scheduler=scheduler,
    )
    print_json(summary.to_dict()) if as_json else print(summary)


def info(study: StudyArgument, as_json: Json = False) -> None:
    """Show what a study holds."""
    facts = mdf.info(study)
    if as_json:
        print_json(facts)
        return
    print(f"Study         {facts['study']}")
    print(f"Participants  {len(facts['participants']):,}")
    print(f"Time zone     {facts['timezone'] or 'not given'}")
    print(
        "Lines read    " + ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in facts["lines"].items())
    )
    width = max(map(len, ["table", *facts["tables"]]))
    print(f"\n{'table':<{width}} {'rows':>12} {'participants':>13}  first and last day (UTC)")
    for name, table in facts["tables"].items():
        span = f"{table['first'][:10]} to {table['last'][:10]}" if table["first"] else ""
        print(f"{name:<{width}} {table['rows']:>12,} {table['participants'] or '':>13}  {span}".rstrip())
    if facts["out_of_date"]:
        print(f"\nRebuilt when mdf next reads them: {', '.join(facts['out_of_date'])}")
