"""The arguments that several commands share, and their ways of asking and printing."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, confirm

from mdf._utils.errors import MdfError

StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="The study folder.")]
StudyOption = Annotated[Path, Option("--study", metavar="DIR", help="The study folder; made if new.")]
TableName = Annotated[str, Argument(metavar="TABLE", help="A table, such as location or app_events.")]
Out = Annotated[Path, Option("--out", metavar="FILE", help="The file to write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A file that `mdf train` wrote.")]
TaskOptions = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Set one of the task's own options.")
]
Seed = Annotated[int, Option(min=0, help="Fixes every random choice.")]
Key = Annotated[Path | None, Option(metavar="FILE", help="The key file. Default: MDF_KEY, or <study>.key.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Share the work over a Dask cluster.")]
Timezone = Annotated[str | None, Option(metavar="ZONE", help="IANA time zone, such as Europe/Rome.")]
PhoneRegion = Annotated[
    str | None, Option(metavar="CC", help="Country of numbers with no code. Default: the time zone's.")
]
Yes = Annotated[
    bool, Option("--yes", help="Go on even if rows would go that cannot be read again. Otherwise it asks.")
]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="OURS=THEIRS", help="Read a column from another name.")
]


def parse_pairs(option: str, values: list[str] | None) -> dict[str, str]:
    """The NAME=VALUE pairs given to a repeatable option."""
    found: dict[str, str] = {}
    for text in values or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise MdfError(f"{option} takes NAME=VALUE, not {text!r}.")
        if found.setdefault(name, value) != value:
            raise MdfError(f"{option} gives {name!r} two values. Keep one.")
    return found


def confirmation(yes: bool) -> Callable[[str], bool] | None:
    """The function that asks the user to agree to a loss of rows, or None if there is no terminal."""
    if yes:
        return lambda warning: True

    def ask(warning: str) -> bool:
        print(warning, file=sys.stderr)
        return confirm("Go on?", err=True)

    return ask if sys.stdin and sys.stdin.isatty() else None


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def show(result: Any, as_json: bool) -> None:
    """Print a result that has `to_dict`."""
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
