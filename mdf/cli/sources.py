"""`mdf sources`, `mdf remove` and `mdf check`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

import mdf
from mdf.cli.options import Json, Key, StudyArgument, print_json, show

SHOWN_DIGITS = 8


def sources(study: StudyArgument, as_json: Json = False) -> None:
    """List the files that a study was loaded from."""
    listed = mdf.sources(study).to_dicts()
    if as_json:
        print_json({"sources": listed})
        return
    print(f"{'id':<{SHOWN_DIGITS}} {'format':<13} {'rows':>11}  source")
    for source in listed:
        tables = (
            f" -> {', '.join(source['tables'])}"
            if source["format"] != "contextkit" and source["tables"]
            else ""
        )
        text = f"{source['path'] or source['name']}{tables}" + (
            f" ({source['note']})" if source["note"] else ""
        )
        shown = "".join(letter if letter.isprintable() else "?" for letter in text)
        print(f"{source['id'][:SHOWN_DIGITS]} {source['format']:<13} {source['rows']:>11,}  {shown}")


def remove(
    study: StudyArgument,
    source: Annotated[
        str, Argument(metavar="SOURCE", help="Its id in `mdf sources`, its name, or its path or folder.")
    ],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    key: Key = None,
) -> None:
    """Take a source's rows back out of a study."""

    def ask(plan: object) -> bool:
        print(plan)
        return yes or typer.confirm("Remove these rows?", err=True)

    if not mdf.remove(study, source, key=key, confirm=ask).done:
        sys.exit("Nothing was changed.")
    print("Removed. The file itself is untouched, and is read again if you ingest or import it again.")


def check(study: StudyArgument, as_json: Json = False) -> None:
    """Find a study's missing, damaged and stray files."""
    result = mdf.check(study)
    show(result, as_json)
    raise typer.Exit(0 if result.passed else 1)
