"""The tables in which a study keeps its own books."""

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
    ),
    internal=True,
)
UPLOADS = Table(
    "uploads",
    "The uploads met so far, so that a re-run reads only new ones",
    (
        _ARCHIVE,
        _private("path", "string", "Where it was last seen"),
        _private("install", "string", "The install that its name gives"),
        _private("size", "int", "Size on disk", "bytes"),
        _private("modified", "int", "Modification time", "ns"),
        _private("digest", "string", "Checksum of its logs"),
        _private("waiting", "bool", "Still to be read, once the roster lists its install"),
        _private("has_unknown", "bool", "It holds a file that no probe claims"),
        _private("last_early_call", "time", "Its latest call or message from before enrolment"),
        DEVICE,
    ),
    partitioned=False,
    internal=True,
)
RECORDS = (PARTICIPANTS, ROSTER, LEDGER, UPLOADS)
