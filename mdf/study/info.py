"""`mdf info`: what a study holds. To be quick, it reads the manifest alone and imports no heavy library."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdf._utils.arguments import WrongTypeError
from mdf.study.derived.derivation import derivations, is_out_of_date
from mdf.study.storage.manifest import NOBODY, Manifest

if TYPE_CHECKING:
    from mdf.study.study import StudyLike


def info(study: "StudyLike") -> dict[str, Any]:
    """Summarise a study or a release without reading its tables.

    Args:
        study: The study's folder, or an open study.

    Returns:
        Plain values: the `participants`, the `timezone` and `phone_region`, the ledger's totals in `lines`,
        and the derived tables that are `out_of_date`. Under `tables`, each has its number of `rows` and
        `participants`, and its `first` and `last` time in ISO 8601 (UTC).

    Example:
        >>> battery = mdf.info("study")["tables"]["battery"]
        >>> list(battery), battery["participants"]
        (['rows', 'participants', 'first', 'last'], 5)
    """
    # `checks_types` would need the class Study, and importing that takes most of a second.
    folder = getattr(study, "path", study)
    if not isinstance(folder, str | os.PathLike):
        raise WrongTypeError(f"The argument study takes a Study or a path, not this {type(study).__name__}.")
    folder = Path(folder)
    manifest = Manifest.read(folder)
    derived = {table for derivation in derivations().values() for table in derivation.outputs}
    return {
        "study": str(folder),
        "format_version": manifest.format_version,
        "is_release": bool(manifest.release),
        "timezone": manifest.timezone,
        "phone_region": manifest.phone_region,
        "participants": manifest.participants(),
        "lines": manifest.lines,
        "tables": {table: _describe(manifest, table) for table in sorted(manifest.parts)},
        "out_of_date": sorted(table for table in derived if is_out_of_date(manifest, table)),
    }


def _describe(manifest: Manifest, table: str) -> dict[str, Any]:
    owners = manifest.parts[table]
    parts = [part for parts in owners.values() for part in parts.values()]
    times = [time for part in parts for time in (part.first, part.last) if time is not None]
    return {
        "rows": manifest.rows(table),
        "participants": len(owners.keys() - {NOBODY}),
        "first": datetime.fromtimestamp(min(times) // 1000, UTC).isoformat() if times else None,
        "last": datetime.fromtimestamp(max(times) // 1000, UTC).isoformat() if times else None,
    }
