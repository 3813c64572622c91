"""The app's JSON configuration, which names each probe's log."""

import json
from collections.abc import Mapping
from pathlib import Path

from mdf.errors import MdfError
from mdf.readers.contextkit.probes import PROBES, Probe

_BY_NAME = {probe.name.lower(): probe for probe in PROBES}


def read_config(path: Path) -> dict[str, str]:
    """Log file name -> probe name. Probes that mdf does not know are left out, so their logs are reported."""
    try:
        listed = [
            (p["name"].strip().lower(), p["logFile"].strip())
            for p in json.loads(path.read_bytes())["probes"]
            if "logFile" in p
        ]
        pairs = [
            (base_name(file).lower(), name.rpartition(".")[2].removesuffix("probe")) for name, file in listed
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        where = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
        raise MdfError(
            f"{path} is not a ContextKit configuration{where}. It should look like "
            '{"probes": [{"name": "BatteryProbe", "logFile": "battery.csv"}]}.'
        ) from error
    files: dict[str, str] = {}
    for file, name in pairs:
        if name in _BY_NAME and files.setdefault(file, _BY_NAME[name].name) != _BY_NAME[name].name:
            raise MdfError(f"{path} gives two probes the log {file!r}, so its lines cannot be told apart.")
    if not files:
        raise MdfError(f"{path} names no probe that mdf knows, such as BatteryProbe, with a logFile.")
    return files


def probes_by_file(configured: Mapping[str, str]) -> dict[str, Probe]:
    """The probe behind each lower-case file name: MDF's names, overlaid with the `configured` ones."""
    return {probe.file: probe for probe in PROBES} | {
        f: _BY_NAME[name.lower()] for f, name in configured.items()
    }


def base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
