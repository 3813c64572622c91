"""Plumbing for programs that are built on mdf, such as the collector and the prediction server.

It has files that are private and survive a power cut, errors that name their remedy, and a command line.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mdf._utils.arguments import checks_types
from mdf._utils.command_line import run_command
from mdf._utils.errors import unknown
from mdf._utils.extras import require
from mdf._utils.files import (
    NO_SPACE,
    PathLike,
    checksum,
    make_private_file,
    make_private_folder,
    move,
    sync_all,
    write_durably,
    write_private,
)
from mdf._utils.platforms import delete, is_reserved
from mdf._utils.progress import track

__all__ = [
    "NO_SPACE",
    "checksum",
    "contextkit_probes",
    "delete",
    "is_reserved",
    "make_private_file",
    "make_private_folder",
    "move",
    "read_app_numbers",
    "require",
    "run_command",
    "sync_all",
    "time_zone",
    "track",
    "unknown",
    "write_durably",
    "write_private",
]

# These functions import what they need when they are called, so that a server starts without polars.


class ProbeSettings(NamedTuple):
    name: str
    file: str
    seconds: int | None


def contextkit_probes() -> list[ProbeSettings]:
    """List the probes that a phone with ContextKit has to run, so as to log all that mdf reads.

    Returns:
        In order of name, each probe's `name`, its log's `file`, and the `seconds` between its readings.
        That is None for a probe that logs events.

    Example:
        >>> [probe.file for probe in mdf.support.contextkit_probes() if probe.name == "Battery"]
        ['battery.csv']
    """
    from mdf.readers.formats.contextkit.probes import PROBES

    probes = (probe for probe in PROBES if probe.table_name != "labels")  # another app writes the labels
    return sorted(ProbeSettings(probe.name, probe.file, probe.table.period or None) for probe in probes)


@checks_types
def time_zone(name: str) -> str:
    """Check a time zone's name. An unknown one raises an `MdfError` that suggests the nearest.

    Args:
        name: An IANA zone, in any letter case.

    Returns:
        Its proper spelling.

    Example:
        >>> mdf.support.time_zone("europe/rome")
        'Europe/Rome'
    """
    from mdf.study.clock import zone_named

    return zone_named(name)


@checks_types
def read_app_numbers(path: PathLike, names: Sequence[str]) -> tuple[dict[int, dict[str, Any]], list[str]]:
    """Read a short table of numbers about apps, in any layout that `mdf import` takes.

    Args:
        path: A CSV, TSV or Parquet file with the column `app`. A bad line or value is an error.
        names: The columns of numbers that it may have.

    Returns:
        The rows by line number, each with `app` and those of `names` that the file has, and then the
        names of the file's other columns.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("costs.csv").write_text("app,memory_mb,owner\\nmail,80,us\\n")
        >>> mdf.support.read_app_numbers("costs.csv", ["memory_mb", "cold_ms"])
        ({2: {'app': 'mail', 'memory_mb': 80.0}}, ['owner'])
    """
    from mdf.readers.csv.table import read_table
    from mdf.schema import TABLES

    declared = {column.name: column for column in TABLES["app_events"].columns}
    numbers = [replace(declared["duration"], name=name, unit="", valid=None, unknown=()) for name in names]
    sheet = read_table(Path(path), [declared["app"], *numbers], strict=True)
    given = [name for name in ("app", *names) if name in sheet.rows.columns]
    return dict(zip(sheet.rows["_line"], sheet.rows.select(given).to_dicts(), strict=True)), list(
        sheet.unused
    )
