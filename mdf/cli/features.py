"""`mdf features` and `mdf context`."""

import runpy
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mdf
from mdf._utils.errors import MdfError
from mdf._utils.files import is_within
from mdf._utils.names import counted, names_in
from mdf.cli.options import Out, Scheduler, StudyArgument

SEGMENTS = "day (default), week, weekdays, weekends, 30m, 1h, 3d, last7d, night=22:00-06:00, label or all."


def features(
    study: StudyArgument,
    out: Out,
    segment: Annotated[list[str] | None, Option(metavar="SPEC", help=f"One or more of: {SEGMENTS}")] = None,
    sensors: Annotated[
        list[str] | None, Option(metavar="A,B", help="Only these, such as screen,location.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="A,B", help="Only these features; * stands for any text.")
    ] = None,
    participants: Annotated[str | None, Option(metavar="A,B", help="Only these participants.")] = None,
    apps: Annotated[
        list[str] | None, Option(metavar="A,B", help="Packages that get columns of their own.")
    ] = None,
    min_coverage: Annotated[
        float, Option(metavar="SHARE", help="Null a sensor's features where it covered less.")
    ] = 0.0,
    custom: Annotated[
        Path | None, Option(metavar="FILE.py", help="Run this file and add the features that it declares.")
    ] = None,
    join: Annotated[
        str | None, Option(metavar="TABLE|FILE", help="A row per survey answer, with the features before it.")
    ] = None,
    window: Annotated[
        str | None, Option(metavar="LENGTH", help="With --join: how long before. Default: 24h.")
    ] = None,
    after: Annotated[
        str | None, Option(metavar="LENGTH", help="With --join: also look this far past the answer.")
    ] = None,
    date_order: Annotated[
        str | None, Option(metavar="dmy|mdy|ymd", help="With --join: how to read 01/02/2024.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Write features as .csv or .parquet, one row per participant and segment."""
    from mdf.features.compute import feature_batches
    from mdf.features.pieces import write_pieces
    from mdf.study.commands import reads_study
    from mdf.study.output import check_destination

    if join and (segment or participants or scheduler):
        raise MdfError(
            "--join takes its rows from the table. Drop --segment, --participants and --scheduler."
        )
    if not join and (window or after or date_order):
        raise MdfError("--window, --after and --date-order need --join TABLE.")
    if join and is_within(out, join):
        raise MdfError(f"--out would overwrite {join}. Name another file.")
    check_destination(out)
    shared: dict[str, Any] = {
        "only": only,
        "sensors": sensors,
        "apps": apps or (),
        "custom": _declared_in(custom),
        "min_coverage": min_coverage,
    }

    @reads_study()
    def write(study: Any, out: Path) -> tuple[int, int]:
        opened = mdf.open(study)
        if join:
            table = Path(join) if Path(join).suffix else join
            rows = mdf.join_features(
                opened, table, window or "24h", after=after, date_order=date_order, **shared
            )
            pieces: Iterable[Any] = [rows]
        else:
            pieces = feature_batches(
                opened, segment or "day", participants=participants, scheduler=scheduler, **shared
            )
        return write_pieces(pieces, out, opened.clock())

    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        height, width = write(study, out)
    for note in notes:
        print(note.message, file=sys.stderr)
    print(f"Wrote {counted(height, 'row')} of {width} columns to {out}.")


def context(
    study: StudyArgument,
    out: Out,
    sensors: Annotated[str | None, Option(metavar="A,B", help="Only these, such as audio,battery.")] = None,
    participants: Annotated[str | None, Option(metavar="A,B", help="Only these participants.")] = None,
) -> None:
    """Write the labelled context of every minute, as .csv or .parquet."""
    from mdf.features.context_export import write_context_table

    only = {
        name: names_in(given)
        for name, given in (("sensors", sensors), ("participants", participants))
        if given
    }
    print(f"Wrote {counted(write_context_table(study, out, **only), 'minute')} to {out}.")


def _declared_in(file: Path | None) -> list[Any]:
    from mdf.features.declaration import Custom

    if file is None:
        return []
    found = [value for value in runpy.run_path(str(file)).values() if isinstance(value, Custom)]
    if not found:
        raise MdfError(
            f"{file} declares no feature. Put @feature(TABLE) above a function, as docs/features.md shows."
        )
    return found
