"""What a study holds, from its manifest alone."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdf.study.manifest import NOBODY, Manifest
from mdf.study.steps import STEPS, is_stale, steps_behind

if TYPE_CHECKING:
    from mdf.study.study import StudyLike

BOOKKEEPING = ("ledger", "uploads", "roster", "participants")


def participants_of(manifest: Manifest) -> list[str]:
    owners = (owners for table, owners in manifest.parts.items() if table not in BOOKKEEPING)
    return sorted(set[str]().union(*owners) - {NOBODY})


def info(study: "StudyLike") -> dict[str, Any]:
    """Participants, settings, the ledger's totals, and each table's rows and time span (ISO 8601, UTC)."""
    folder = Path(getattr(study, "path", study))  # type: ignore[arg-type]
    manifest = Manifest.read(folder)
    derived = {table for step in STEPS.values() for table in step.outputs if not manifest.release}
    return {
        "study": str(folder),
        "format_version": manifest.format_version,
        "is_release": bool(manifest.release),
        "timezone": manifest.timezone,
        "phone_region": manifest.phone_region,
        "participants": participants_of(manifest),
        "lines": manifest.lines,
        "tables": {table: _describe(manifest, table) for table in sorted(manifest.parts)},
        "out_of_date": sorted(
            table for table in derived if any(is_stale(manifest, s) for s in steps_behind(manifest, table))
        ),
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
