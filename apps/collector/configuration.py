"""The ContextKit configuration that makes phones log what mdf reads, and send it here."""

from typing import Any

from mdf.readers.contextkit.probes import PROBES

TOKEN_PLACEHOLDER = "YOUR_MDF_TOKEN"


def configuration(url: str) -> dict[str, Any]:
    """All 22 probes, at the MDF study's rates."""
    probes = [
        {"name": f"{probe.name}Probe", "logFile": probe.file}
        | ({"interval": probe.table.period} if probe.table.period else {})
        for probe in PROBES
        if probe.table_name != "labels"  # ContextLabeler's own file
    ]
    return {
        "logPath": "logs",
        "remoteLoggerDest": f"{url.rstrip('/')}/upload/{TOKEN_PLACEHOLDER}",
        "zipperInterval": 600,
        "maxLogSizeMb": 2,
        "probes": sorted(probes, key=lambda probe: str(probe["name"])),
    }
