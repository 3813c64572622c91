"""`mdf import` and `mdf export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mdf
from mdf._utils.errors import MdfError
from mdf._utils.names import counted
from mdf.cli.options import (
    Columns,
    Json,
    Key,
    Out,
    PhoneRegion,
    StudyArgument,
    StudyOption,
    Yes,
    asking,
    pairs,
    show,
)

TableName = Annotated[str, Argument(metavar="TABLE", help="A table, such as location or app_events.")]


def import_table(
    table: TableName,
    file: Annotated[
        Path, Argument(metavar="FILE", help="CSV or TSV with a header, gzipped or not, or Parquet.")
    ],
    study: StudyOption,
    column: Columns = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="THEIRS", help="Leave a column of the file out.")
    ] = None,
    privacy: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=CLASS",
            help="For a table of your own: measure, private, identifier, location, app, time or participant.",
        ),
    ] = None,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="COLUMN=TYPE", help="string, int, float, bool or time. Default: inferred."),
    ] = None,
    participant: Annotated[
        str | None, Option(metavar="CODE", help="Whose the file is, if no column says so.")
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="IANA zone of times with no offset. Default: the study's.")
    ] = None,
    date_order: Annotated[str | None, Option(metavar="dmy|mdy|ymd", help="How to read 01/02/2024.")] = None,
    decimal: Annotated[str | None, Option(metavar="point|comma", help="How to read 1,234 and 1.234.")] = None,
    logging: Annotated[
        str | None,
        Option(metavar="STYLE", help="timer, change, bursts or movement. Default: inferred for each phone."),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Let the file's rows stand in for stored ones that they contradict.")
    ] = False,
    add: Annotated[
        bool, Option("--add", help="Keep the file's rows beside stored ones that they contradict.")
    ] = False,
    phone_region: PhoneRegion = None,
    key: Key = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Add a CSV or Parquet file to a table of a study: one of mdf's, or your own."""
    if replace and add:
        raise MdfError("Give --replace or --add, not both.")
    summary = mdf.import_table(
        table,
        file,
        study,
        columns=pairs("--column", column),
        ignore=ignore or (),
        privacy=pairs("--privacy", privacy),
        types=pairs("--type", types),
        participant=participant,
        timezone=timezone,
        date_order=date_order,
        decimal=decimal,
        phone_region=phone_region,
        key=key,
        logging=logging,
        on_conflict="replace" if replace else "add" if add else None,
        confirm=asking(yes),
    )
    show(summary, as_json)


def export(study: StudyArgument, table: TableName, out: Out) -> None:
    """Write a table as .csv or .parquet; stays and places also as .gpkg."""
    print(f"Wrote {counted(mdf.export(study, table, out), 'row')} to {out}.")
