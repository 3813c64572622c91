"""The tables in which a study accounts for its sources and participants."""

from dataclasses import replace

from mdf.schema.columns import DEVICE, PARTICIPANT, identifier
from mdf.schema.declaration import Column, Kind, Privacy, Table


def _private(name: str, kind: Kind, description: str, unit: str = "") -> Column:
    return Column(name, kind, Privacy.PRIVATE, description, unit)


_ARCHIVE = _private("archive", "string", "File name of the upload or imported file")

PARTICIPANTS = Table(
    "participants",
    "Participants' groups",
    (PARTICIPANT, Column("group", "string", Privacy.LOCATION, "Class, team or site")),
    partitioned=False,
)
ROSTER = Table(
    "roster",
    "Whose each install is, and when",
    (
        PARTICIPANT,
        DEVICE,
        Column("start", "time", Privacy.TIME, "Enrolment"),
        Column("end", "time", Privacy.TIME, "First instant after taking part"),
        identifier("bluetooth_address", "address", "The phone's Bluetooth MAC address"),
        identifier("wifi_p2p_address", "address", "The phone's Wi-Fi Direct MAC address"),
        identifier("number", "phone", "The phone's number"),
        identifier("account", "account", "Online account"),
        _private("start_is_local", "bool", "The roster gave `start` as a date or time in the study's zone"),
        _private("end_is_local", "bool", "The same for `end`"),
    ),
    partitioned=False,
    internal=True,
)
LEDGER = Table(
    "ledger",
    "What became of every line read; it holds none of their text",
    (
        replace(PARTICIPANT, required=False),
        _ARCHIVE,
        _private("file", "string", "Log within the archive; null if the whole archive is meant"),
        _private("table", "string", "The table that it feeds"),
        _private("line", "int", "First line, from 1; null if the whole file is meant"),
        _private("lines", "int", "Consecutive lines covered"),
        _private("outcome", "string", "`kept`, `duplicate` or `set_aside`"),
        _private("reason", "string", "Why it was set aside"),
        _private("nulled", "int", "Impossible values made null in kept lines"),
        DEVICE,
        _private("source", "string", "The `id` of its file in `uploads`"),
    ),
    internal=True,
)
UPLOADS = Table(
    "uploads",
    "Every source of the study's rows: uploads, the files of other formats, and imports",
    (
        _private("id", "string", "Follows from its name, its content and how it is read"),
        _private("format", "string", "As given to `mdf ingest`, or `import`"),
        _ARCHIVE,
        _private("path", "string", "Where it was last seen; null for a frame"),
        _private("install", "string", "The install that its name gives"),
        _private("size", "int", "Size on disk", "bytes"),
        _private("modified", "int", "When it last changed", "ns"),
        _private("digest", "string", "Checksum of its content"),
        _private("waiting", "bool", "Still to be read, once the roster lists its install"),
        _private("has_unknown", "bool", "It holds a file that no probe claims"),
        DEVICE,
        _private("details", "string", "JSON: how it was read, and which of its times were not stored"),
    ),
    partitioned=False,
    internal=True,
)
RECORDS = (PARTICIPANTS, ROSTER, LEDGER, UPLOADS)
