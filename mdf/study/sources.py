"""What a study knows of each file or frame that it was loaded from. The `uploads` table stores it."""

import json
from dataclasses import dataclass, field, fields
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import polars as pl

from mdf.schema.records import UPLOADS
from mdf.study.provenance import new_id, number_of

CONTEXTKIT, IMPORT = "contextkit", "import"
UNNAMED = "p-"  # starts the code of an install that is a participant of its own


class ExcludedSpan(NamedTuple):
    """Times (epoch ms, both included) at which a source has lines that were not stored, for want of consent.

    Such lines are never kept in the study, so a correction that admits them has to read the source again.
    """

    device: str | None
    participant: str | None  # if the lines name no device
    is_history: bool  # calls and messages, which also need the participant to have been enrolled
    first: int
    last: int


@dataclass(slots=True)
class Source:
    """One upload from a phone, one file of another format, or one import."""

    id: str  # empty until a new upload is first opened
    format: str
    archive: str  # its name
    path: str | None
    install: str = ""
    size: int = 0
    modified: int = 0
    digest: str = ""
    waiting: bool = False
    has_unknown: bool = False
    device: str | None = None

    # The rest is stored as `details`.
    options: dict[str, Any] = field(default_factory=dict)  # all that is needed to read it again
    tables: list[str] = field(default_factory=list)  # those that it feeds, unless it is an upload
    has_rows: bool = False
    has_damage: bool = False  # a log in its zip could not be unpacked, so a sound copy is worth reading
    columns: list[str] = field(default_factory=list)  # those that an import gave
    order: int = 0  # among the sources that are not uploads
    replaces: bool = False  # its rows stand in for those of earlier imports that it contradicts
    styles: dict[str, str] = field(default_factory=dict)  # table -> the logging style that was stated
    has_codes: bool = False  # its rows name their participant, so the roster does not assign them
    dumps_history: bool = False
    local_columns: list[str] = field(default_factory=list)  # times that the study's zone placed, all of them
    needs_zone: bool = False  # the zone shaped its rows in a way that they do not show
    numbers: str = ""  # its phone numbers: none, all "international", or some "national"
    gaps: list[ExcludedSpan] = field(default_factory=list)
    withdrawn_span: list[int] = field(default_factory=list)  # its times, if it names someone who withdrew
    is_untraced: bool = False  # format 1 read it, and did not record which rows it gave
    was_read_by_format_1: bool = False  # a file of its name was, in a format that is now read otherwise
    reread_because: str = ""  # why it has to be read again
    is_excused: bool = False  # the user agreed to go on without that, until the file is back

    @property
    def is_upload(self) -> bool:
        """Whether it is a file of one install's logs. Other sources name no install."""
        return bool(self.install)

    @property
    def number(self) -> int:
        """The form of its id that rows carry."""
        return number_of(self.id)

    @property
    def name(self) -> str:
        """For messages. An unpacked log is named with its folder."""
        file = PureWindowsPath(self.path or "").name  # which splits at both kinds of slash
        is_log = self.is_upload and not file.lower().endswith(".zip")
        return f"{self.archive}/{file}" if is_log else self.archive


_DETAILS = [spec.name for spec in fields(Source) if spec.name not in UPLOADS]


def from_rows(rows: pl.DataFrame) -> list[Source]:
    """The sources that rows of the `uploads` table describe."""
    sources = []
    for row in rows.drop_nulls("id").iter_rows(named=True):
        details = json.loads(row.pop("details") or "{}")
        gaps = [ExcludedSpan(*gap) for gap in details.pop("gaps", ())]
        sources.append(Source(**row, **details, gaps=gaps))
    return sources


def to_rows(sources: list[Source]) -> pl.DataFrame:
    """The `uploads` table for these sources."""

    def details(source: Source) -> str:
        return json.dumps(
            {name: value for name in _DETAILS if (value := getattr(source, name))}, sort_keys=True
        )

    columns = {
        name: [getattr(source, name) for source in sources] for name in UPLOADS.names if name != "details"
    }
    rows = pl.DataFrame(columns | {"details": list(map(details, sources))}, schema=UPLOADS.polars_schema)
    return rows.sort("archive", "path", "id")


def upload_id(path: str, install: str, digest: str) -> str:
    """The id of an uploaded zip or unpacked log."""
    return new_id(path, install, digest)
