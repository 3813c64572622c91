"""The commands that show and maintain a study: `info`, `sources`, `remove`, `check`, `export`, `report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import mdf
from mdf._utils.names import counted
from mdf.cli.options import Json, Key, Out, StudyArgument, TableName, print_json, show
from mdf.readers.formats import DEFAULT_FORMAT

SHOWN_DIGITS = 8  # of a source's id


def info(study: StudyArgument, as_json: Json = False) -> None:
    """Show what a study holds."""
    facts = mdf.info(study)
    if as_json:
        print_json(facts)
        return
    print(f"Study         {facts['study']}")
    print(f"Participants  {len(facts['participants']):,}")
    print(f"Time zone     {facts['timezone'] or 'not given'}")
    lines = (f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in facts["lines"].items())
    print(f"Lines read    {', '.join(lines)}")
    width = max(map(len, ["table", *facts["tables"]]))
    print(f"\n{'table':<{width}} {'rows':>12} {'participants':>13}  first and last day (UTC)")
    for name, table in facts["tables"].items():
        span = f"{table['first'][:10]} to {table['last'][:10]}" if table["first"] else ""
        print(f"{name:<{width}} {table['rows']:>12,} {table['participants'] or '':>13}  {span}".rstrip())
    if facts["out_of_date"]:
        print(f"\nRebuilt when mdf next reads them: {', '.join(facts['out_of_date'])}")


def sources(study: StudyArgument, as_json: Json = False) -> None:
    """List the files that a study was loaded from."""
    listed = mdf.sources(study).to_dicts()
    if as_json:
        print_json({"sources": listed})
        return
    print(f"{'id':<{SHOWN_DIGITS}} {'format':<13} {'rows':>11}  source")
    for source in listed:
        text = source["path"] or source["name"]
        if source["tables"] and source["format"] != DEFAULT_FORMAT:  # an upload fills too many to list
            text += f" -> {', '.join(source['tables'])}"
        if source["note"]:
            text += f" ({source['note']})"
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


def export(study: StudyArgument, table: TableName, out: Out) -> None:
    """Write a table as .csv or .parquet; stays and places also as .gpkg."""
    print(f"Wrote {counted(mdf.export(study, table, out), 'row')} to {out}.")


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
