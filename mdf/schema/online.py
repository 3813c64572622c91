"""The tables of who meets and knows whom: contacts, online social data and ready-made graphs."""

from dataclasses import replace

import polars as pl

from mdf.schema.columns import EVENT_TIME, NOT_NEGATIVE, PARTICIPANT, events, identifier, measure, other
from mdf.schema.declaration import Column, Privacy, Table

OUTSIDER = "outsider-"  # in `other`, starts the pseudonym of someone who is not in the study
_OR_OUTSIDER = f"a study code, or `{OUTSIDER}` and a pseudonym"
_POST = identifier("post", "other", "The post")


def is_outsider(other: pl.Expr) -> pl.Expr:
    """Whether `other`, in `friendships` or `reactions`, is a pseudonym and not a study code."""
    return other.str.contains(f"^{OUTSIDER}[a-z]{{12}}$")


def _kind(*words: str) -> Column:
    return measure("kind", "string", "One of " + ", ".join(f"`{word}`" for word in words))


CONTACTS = events(
    "contacts",
    "Sightings of another participant: imported, or derived from Bluetooth and Wi-Fi Direct scans",
    other("The participant who was seen", required=True),
    measure("source", "string", "`bluetooth`, `wifi_p2p`, or as imported"),
    measure("rssi", "int", "Signal strength", "dBm", (-150, 20)),
)
ONLINE = (
    Table(
        "friendships",
        "Online or reported friendships; a pair may be listed one way round or both",
        (
            PARTICIPANT,
            other(f"The friend: {_OR_OUTSIDER}", required=True),
            measure("friends", "bool", "Null or true for friends; false for a pair known not to be"),
            measure("source", "string", "The platform or questionnaire"),
        ),
    ),
    Table(
        "posts",
        "Contents that a participant shared",
        (PARTICIPANT, EVENT_TIME, _POST, _kind("post", "photo", "video")),
    ),
    Table(
        "reactions",
        "A participant's comments on, and reactions to, posts",
        (PARTICIPANT, EVENT_TIME, other(f"The author: {_OR_OUTSIDER}"), _POST, _kind("comment", "reaction")),
    ),
    Table(
        "page_likes",
        "Pages that a participant follows",
        (
            PARTICIPANT,
            replace(identifier("page", "other", "The page"), required=True),
            Column("category", "string", Privacy.PRIVATE, "The page's category"),
        ),
    ),
    Table(
        "edges",
        "A ready-made graph, or labelled pairs; both ends are study codes",
        (
            PARTICIPANT,
            other("The other end", required=True),
            measure("weight", "float", "Strength of the tie; null if unweighted", valid=NOT_NEGATIVE),
            measure("label", "int", "1 or null for an edge; 0 for a pair known to have none", valid=(0, 1)),
        ),
        partitioned=False,  # a graph can have far more nodes than a folder should have files
    ),
)
