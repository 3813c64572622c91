"""Columns and column patterns that several tables share."""

from mdf.schema.declaration import Column, IdentifierKind, Kind, Privacy, Table

PARTICIPANT = Column("participant", "string", Privacy.PARTICIPANT, "Study code", required=True)
EVENT_TIME = Column("time", "time", Privacy.TIME, "When it was logged", required=True)
DEVICE = Column("device", "string", Privacy.IDENTIFIER, "The install that logged it", identifier="install")
START = Column("start", "time", Privacy.TIME, "First instant", required=True)
END = Column("end", "time", Privacy.TIME, "First instant after it", required=True)
LATITUDE = Column("latitude", "float", Privacy.LOCATION, "WGS 84", "degrees", True, (-90, 90))
LONGITUDE = Column("longitude", "float", Privacy.LOCATION, "WGS 84", "degrees", True, (-180, 180))
NOT_NEGATIVE = (0, float(2**53))


def events(
    name: str,
    description: str,
    *columns: Column,
    period: int | None = None,
    item: str | None = None,
    identity: tuple[str, ...] = (),
) -> Table:
    """A table of what phones logged: participant, time, `columns`, device."""
    return Table(name, description, (PARTICIPANT, EVENT_TIME, *columns, DEVICE), period, item, identity)


def measure(
    name: str,
    kind: Kind,
    description: str,
    unit: str = "",
    valid: tuple[float, float] | None = None,
    unknown: tuple[float, ...] = (),
) -> Column:
    """A column that says nothing of who or where. Values outside `valid`, or in `unknown`, become null."""
    return Column(name, kind, Privacy.MEASURE, description, unit, valid=valid, unknown=unknown)


def coded(name: str, description: str, codes: dict[int, str], unknown: tuple[float, ...] = ()) -> Column:
    """A measure that Android logs as a number, and mdf stores as the word in `codes`."""
    return Column(name, "string", Privacy.MEASURE, description, codes=codes, unknown=unknown)


def identifier(name: str, kind: IdentifierKind, description: str) -> Column:
    """A column that is stored only as a keyed pseudonym."""
    return Column(name, "string", Privacy.IDENTIFIER, description, identifier=kind)


def other(description: str, *, required: bool = False, resolved_from: str | None = None) -> Column:
    """The column `other`, which holds the code of a second participant."""
    return Column(
        "other", "string", Privacy.PARTICIPANT, description, required=required, resolved_from=resolved_from
    )
