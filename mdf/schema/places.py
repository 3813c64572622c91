"""The tables of where people were, and what that meant."""

from mdf.schema.columns import DEVICE, END, PARTICIPANT, START, measure
from mdf.schema.declaration import Column, Privacy, Table

PLACES = (
    Table(
        "labels",
        "Context labels as intervals",
        (
            *(PARTICIPANT, START, END),
            Column("label", "string", Privacy.LOCATION, "The context, or a zone's own name", required=True),
            measure("inferred", "bool", "True if mdf inferred it from location; null if it was reported"),
            DEVICE,
        ),
    ),
    Table(
        "timezones",
        "The time zone that a participant was in, until their next row",
        (PARTICIPANT, START, Column("zone", "string", Privacy.LOCATION, "IANA name", required=True)),
    ),
)
