"""The manifest: a study's format version, settings and list of files. Needs no heavy library."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mdf.errors import MdfError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DERIVED = "derived"  # the part that holds a participant's derived rows; the others are named by month
NOBODY = ""  # owns the parts of rows that are not filed by participant


class Part(NamedTuple):
    """One Parquet file. `first` and `last` are epoch milliseconds."""

    rows: int
    first: int | None
    last: int | None
    checksum: int

    def reaches(self, first: int, last: int) -> bool:
        return self.first is None or self.last is None or (self.first <= last and first <= self.last)


@dataclass
class Manifest:
    format_version: int = FORMAT_VERSION
    identity: str | None = None  # random, and new for a study that is made anew in the same place
    key_fingerprint: str | None = None
    timezone: str | None = None
    phone_region: str | None = None
    log_files: dict[str, str] = field(default_factory=dict)  # the app's own file names: name -> probe
    lines: dict[str, int] = field(default_factory=dict)  # the ledger's totals by outcome
    declared: dict[str, dict[str, Any]] = field(default_factory=dict)  # this study's own tables
    derived: dict[str, dict[str, Any]] = field(default_factory=dict)  # step -> settings, input fingerprints
    models: dict[str, list[str]] = field(default_factory=dict)  # path -> the participants it learnt from
    releases: dict[str, list[str]] = field(default_factory=dict)  # path -> the participants it holds
    withdrawn: dict[str, list[list[int]]] = field(
        default_factory=dict
    )  # digest -> spans in which it is refused
    release: dict[str, Any] = field(default_factory=dict)  # in a release: its policy and columns
    parts: dict[str, dict[str, dict[str, Part]]] = field(default_factory=dict)  # table -> owner -> name

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            raise MdfError(f"{folder} is not a study: it has no {MANIFEST}. Make one with `mdf ingest`.")
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise MdfError(
                    f"{folder} has study format {stored['format_version']}, and this mdf reads up to "
                    f"{FORMAT_VERSION}. Upgrade mdf."
                )
            manifest = cls(**stored)
            for owners in manifest.parts.values():
                for parts in owners.values():
                    parts.update({name: Part(*part) for name, part in parts.items()})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise MdfError(f"{path} is damaged, or is not mdf's. Restore it from a backup.") from error
        return manifest

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self), sort_keys=True).encode()

    def rows(self, table: str) -> int:
        return sum(self.rows_by_owner(table).values())

    def rows_by_owner(self, table: str) -> dict[str, int]:
        owners = self.parts.get(table, {})
        return {owner: sum(part.rows for part in owners[owner].values()) for owner in sorted(owners)}

    def listed(
        self, table: str, owners: Collection[str] | None = None, derived: bool | None = None
    ) -> list[tuple[str, str]]:
        """(owner, name) of a table's parts, in order; `derived` picks the derived parts or the others."""
        stored = self.parts.get(table, {})
        return [
            (owner, name)
            for owner in sorted(stored if owners is None else stored.keys() & set(owners))
            for name in sorted(stored[owner])
            if derived in (None, name == DERIVED)
        ]

    def fingerprint(self, table: str, derived: bool | None = None) -> str:
        """Changes whenever the table's content does; empty for an empty table."""
        state = [(*at, self.parts[table][at[0]][at[1]].checksum) for at in self.listed(table, None, derived)]
        return hashlib.sha256(repr(state).encode()).hexdigest()[:16] if state else ""


def part_path(table: str, owner: str, name: str) -> str:
    """Where a part lies within the study. Any participant code gets a folder that is safe on every system."""
    if owner == NOBODY:
        return f"{table}/{name}.parquet"
    if not re.fullmatch(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,39}", owner):
        readable = re.sub(r"[^A-Za-z0-9]+", "-", owner).strip("-")[:24] or "p"
        owner = f"{readable}~{hashlib.sha256(owner.encode()).hexdigest()[:12]}"
    return f"{table}/{owner}/{name}.parquet"
