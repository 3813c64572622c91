"""What a release may hold. The defaults are the strictest; a TOML file loosens them, on the record."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mdf._utils.errors import MdfError, unknown
from mdf._utils.files import PathLike
from mdf._utils.units import MINUTE_MS, SECOND_MS
from mdf.schema import TABLES, Column, Privacy, Table

RESOLUTIONS_MS = {"minute": MINUTE_MS, "second": SECOND_MS, "exact": 1}
COORDINATES = ("latitude", "longitude")
RENAMED = ("label", "group")  # names of places or groups, released under opaque ones
NEVER = ("ledger", "uploads", "roster", "hardware", "known_homes")
_KINDS = {
    bool: "true or false",
    int: "a whole number",
    str: "text in quotes",
    tuple: "a list of texts in quotes",
}


@dataclass(frozen=True)
class Policy:
    coordinates: bool = False  # fixes, and the positions of stays, places and homes
    location_details: bool = False  # altitude, weather, sunrise, zone and group names, POI counts
    time_resolution: str = "minute"
    shift_times: bool = True
    min_app_participants: int = 3  # an app that fewer people have becomes its category
    trace_bystanders: bool = False  # one pseudonym per device for the whole study, not per day
    keep_labels: tuple[str, ...] = ()  # labels released under their own names
    keep_columns: tuple[
        str, ...
    ] = ()  # "table.column", with * for any text, that would be left out or emptied
    drop_tables: tuple[str, ...] = ()

    @property
    def changes(self) -> dict[str, Any]:
        """The settings that differ from the defaults."""
        return {name: value for name, value in asdict(self).items() if value != getattr(Policy(), name)}

    def keeps(self, table: Table, column: Column) -> bool:
        return any(fnmatchcase(f"{table.name}.{column.name}", pattern) for pattern in self.keep_columns)

    def as_given(self, table: Table, column: Column) -> bool:
        """Whether a `location` or `private` column is let through unchanged."""
        if column.privacy not in (Privacy.LOCATION, Privacy.PRIVATE):
            return False  # a pattern such as "survey.*" must not let codes or pseudonyms through
        if self.keeps(table, column):
            return True
        if column.privacy is Privacy.PRIVATE:
            return False
        return self.coordinates if column.name in (*COORDINATES, "outline") else self.location_details

    def columns(self, table: Table) -> list[Column]:
        """The columns of `table` that are released; none if what remains would say nothing."""
        if table.name in (*NEVER, *self.drop_tables):
            return []
        if table.name == "timezones":  # true instants need their zones for local time
            return [] if self.shift_times else list(table.columns)
        if table.name == "zones" and not (self.coordinates or self.location_details):
            return []
        released = [
            column
            for column in table.columns
            if column.privacy not in (Privacy.LOCATION, Privacy.PRIVATE)
            or self.as_given(table, column)
            or (column.privacy is Privacy.LOCATION and column.name in RENAMED and column.kind == "string")
        ]
        says_more = any(
            c.name not in ("participant", "device") and c.privacy is not Privacy.TIME for c in released
        )
        return released if says_more or len(released) == len(table.columns) else []


def is_own_text(table: Table, column: Column) -> bool:
    """Whether this is a measure in words, in a table of the researcher's own."""
    return table.name not in TABLES and column.privacy is Privacy.MEASURE and column.kind == "string"


def read_policy(given: Policy | Mapping[str, Any] | PathLike | None) -> Policy:
    """A policy from its settings, or from a TOML file of them."""
    source = "The policy"
    if given is None or isinstance(given, Policy):
        given = asdict(given or Policy())
    elif not isinstance(given, Mapping):
        source = str(given)
        try:
            given = tomllib.loads(Path(given).read_text("utf-8-sig"))
        except (FileNotFoundError, IsADirectoryError):
            raise MdfError(f"The policy {source} does not exist, or is a folder. Name a TOML file.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise MdfError(
                f"{source} is not TOML in UTF-8: {error}. Write lines like `shift_times = false`."
            ) from None
    kinds: dict[str, type] = {field.name: type(field.default) for field in fields(Policy)}
    settings: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in given.items()
    }
    for name, value in settings.items():
        if name not in kinds:
            raise MdfError(f"{source}: {unknown('policy setting', name, kinds)}")
        items = value if isinstance(value, tuple) else ()
        if type(value) is not kinds[name] or not all(type(item) is str for item in items):
            raise MdfError(f"{source}: {name} takes {_KINDS[kinds[name]]}, not {value!r}.")
    policy = Policy(**settings)
    if policy.time_resolution not in RESOLUTIONS_MS:
        raise MdfError(f"{source}: {unknown('time_resolution', policy.time_resolution, RESOLUTIONS_MS)}")
    if policy.min_app_participants < 1:
        raise MdfError(f"{source}: min_app_participants must be at least 1, which keeps every app.")
    return policy
